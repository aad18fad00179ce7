"""What the sandbox and a memory limit add to the cost of a named command and of a warm worker."""

from environment import Environment, Sample
from rows import Measurement, Metric, Row

POLICIES = {
    "sandbox = off": "sandbox = off",
    "the default sandbox": "",
    "sandbox = strict": "sandbox = strict",
    "the default sandbox, memory = 1GiB": "memory = 1GiB",
}

ECHO_WORKER = r"""
open(my $socket, "+<&=", 3) or die;
while (my $header = <$socket>) {
    read($socket, my $input, (split ' ', $header)[1]);
    syswrite($socket, "ok " . length($input) . "\n$input");
}"""


def measure_function(kind: str, argv: str, policy: str) -> Measurement:
    def measure(environment: Environment) -> Sample:
        (environment.directory / "worker.pl").write_text(ECHO_WORKER)
        config = environment.directory / "farpool.ini"
        config.write_text(f"[{kind} measured]\nargv = {argv}\n{policy}\n")
        environment.start_farpoold("--config", config)
        return environment.run_driver("farpool_c", "invoke", window=16, function="measured")
    return measure


ROWS = [
    Row(f"confined-{kind}", [Metric("per_s", title, "tasks/s")],
        {f"farpool, {name}": measure_function(kind, argv, policy)
         for name, policy in POLICIES.items()})
    for kind, title, argv in [("command", "A named command, `cat`", "cat"),
                              ("worker", "A warm worker in Perl", "perl worker.pl")]
]
