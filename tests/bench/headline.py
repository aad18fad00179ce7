"""The rows that compare farpool with its peers."""

import json
import statistics
import sys
import time

import peers
from environment import CPU_COUNT, BENCH_DIRECTORY, Environment, Sample, read_proc_status
from rows import Measurement, Metric, Row, measure_c_client, measure_python_client, add_bandwidth

WINDOW = 16_000  # Tasks in flight.
MEGABYTE = 1_000_000


def make_numbered_lines(count: int) -> bytes:
    return b"".join(b"%064d\n" % number for number in range(count))


def measure_map_echo(environment: Environment) -> Sample:
    environment.start_farpoold()
    lines = make_numbered_lines(1_000_000)
    seconds, output = environment.run(environment.cli, "map", "echo", input=lines)
    environment.require(output == lines)
    return {"per_s": 1_000_000 / seconds}


def measure_commands(*runner: object, estimated_per_s: int) -> Measurement:
    """Runs /bin/echo once for each line. With no runner, through `farpool map`."""
    def measure(environment: Environment) -> Sample:
        if not runner:
            environment.start_farpoold()
        count = int(estimated_per_s * environment.seconds) + 1
        lines = make_numbered_lines(count)
        seconds, output = environment.run(*runner or (environment.cli, "map", "--"), "/bin/echo",
                                          input=lines)
        environment.require(sorted(output.split()) == lines.split())
        return {"per_s": count / seconds}
    return measure


def measure_output_stream(environment: Environment) -> Sample:
    environment.start_farpoold()
    source = "head -c 400MB /dev/zero"
    seconds, checksum = environment.run("sh", "-c", f'"$0" run -n -- {source} | cksum',
                                        environment.cli)
    environment.require(checksum == environment.run("sh", "-c", f"{source} | cksum")[1])
    return {"mb_per_s": 400 / seconds}


def measure_cli_call(local: bool) -> Measurement:
    def measure(environment: Environment) -> Sample:
        environment.start_farpoold()
        if local:
            environment.env["FARPOOL_SERVER"] = environment.local_url
        runs = [environment.run(environment.cli, "call", "echo", "hello") for _ in range(50)]
        environment.require(all(output == b"hello" for _, output in runs))
        return {"ms": statistics.median(seconds for seconds, _ in runs) * 1e3}
    return measure


def measure_idle_server(environment: Environment) -> Sample:
    server = environment.start_farpoold()
    environment.run(environment.cli, "call", "echo", "hello")
    time.sleep(0.3)
    before = read_proc_status(server, "voluntary_ctxt_switches", all_threads=True)
    time.sleep(1)
    return {
        "wakeups": read_proc_status(server, "voluntary_ctxt_switches", all_threads=True) - before,
        "mb": read_proc_status(server, "VmRSS") * 1024 / MEGABYTE
    }


def measure_in_process(system: str) -> Measurement:
    def measure(environment: Environment) -> Sample:
        _, output = environment.run(sys.executable, BENCH_DIRECTORY / "inprocess" / "run.py",
                                    "--build", environment.build, "--systems", system, "--seconds",
                                    environment.seconds / 3, "--repeats", 1, "--json")
        from_nanoseconds = {"execute-1": lambda ns: 1e9 / ns, "execute-4": lambda ns: 1e9 / ns,
                            "submit-get": lambda ns: ns / 1e3, "fib": lambda ns: ns / 1e6}
        return {workload: from_nanoseconds[workload](ns)  # type: ignore[no-untyped-call]
                for workload, ns in json.loads(output)[system].items()}
    return measure


PIPELINED = Row("pipelined", [Metric("per_s", "Pipelined calls", "tasks/s", 2, charted=True)], {
    "farpool, C library": measure_c_client("invoke", window=WINDOW),
    "farpool map echo": measure_map_echo,
    "NATS request/reply": peers.measure_nats("worker", "pipelined", 64_000),
    "gRPC stream": peers.measure_grpc("stream"),
    "Gearman": peers.measure_gearman("pipelined", 100),
})

ROUND_TRIP = Row("round-trip", [
    Metric("median_us", "One call at a time, median", "us", 2, charted=True),
    Metric("p99_us", "One call at a time, 99th percentile", "us", 2),
], {
    "farpool": measure_c_client("round-trip"),
    "gRPC unary": peers.measure_grpc("unary"),
    "Gearman": peers.measure_gearman("round-trip", 1),
    "NATS request/reply": peers.measure_nats("worker", "round-trip", 1),
})

DURABLE = Row("durable", [
    Metric("per_s", "Durable submit to result", "tasks/s", 2, charted=True),
], {
    "farpool": measure_c_client("submit", window=WINDOW),
    "farpool, not idempotent": measure_c_client("submit", window=WINDOW, function="echo-once"),
    "Redis": peers.measure_redis("worker", "queue"),
    "Redis, merged commands": peers.measure_redis("bulk-worker", "bulk-queue"),
    "NATS JetStream, not synced": peers.measure_nats("jetstream-worker", "jetstream", WINDOW),
    "beanstalkd": peers.measure_beanstalkd,
})

ROWS = [
    PIPELINED,
    ROUND_TRIP,
    DURABLE,
    Row(
        "commands", [Metric("per_s", "Commands", "tasks/s", 1.25, charted=True)], {
            "farpool map": measure_commands(estimated_per_s=3000),
            "xargs, local": measure_commands("xargs", f"-P{CPU_COUNT}", "-n1",
                                             estimated_per_s=3000),
            "GNU parallel, local": measure_commands("parallel", f"-j{CPU_COUNT}",
                                                    estimated_per_s=400),
        }),
    Row(
        "python", [
            Metric("per_s", "Python executor", "tasks/s", 4, charted=True),
            Metric("median_us", "Python executor, one call at a time", "us", 2),
            Metric("first_ms", "Python executor, from its creation to the first result", "ms"),
        ], {
            "farpool.Executor": measure_python_client("farpool"),
            "ProcessPoolExecutor, local":
            lambda environment: environment.run_python_driver("processes"),
            "Dask": lambda environment: environment.run_python_driver("dask"),
        }),
    Row(
        "bulk", [Metric("mb_per_s", "Bulk data", "MB/s", 0.6, charted=True)], {
            "farpool, 1 MB echo":
            add_bandwidth(measure_c_client("invoke", size=MEGABYTE, window=8), MEGABYTE),
            "farpool run, 400 MB of output":
            measure_output_stream,
            "The cipher alone, one core":
            add_bandwidth(
                lambda environment: environment.run_driver("cipher", "seal-and-open", size=MEGABYTE
                                                           ), MEGABYTE),
        }),
    Row(
        "in-process", [
            Metric("execute-1", "In process: execute, 1 producer", "tasks/s", 2),
            Metric("execute-4", "In process: execute, 4 producers", "tasks/s", 2),
            Metric("submit-get", "In process: submit, then get", "us", 2),
            Metric("fib", "In process: fork/join fib(34)", "ms", 2),
        ], {
            "farpool": measure_in_process("farpool"),
            "JDK ThreadPoolExecutor": measure_in_process("jdk_fixed"),
            "JDK ForkJoinPool": measure_in_process("jdk_forkjoin"),
            "oneTBB": measure_in_process("onetbb"),
            "GThreadPool": measure_in_process("gthreadpool"),
        }, max_repeats=3),
    Row(
        "cli", [Metric("ms", "`farpool call`, start to exit", "ms", 5)], {
            "farpool, TCP": measure_cli_call(local=False),
            "farpool, local socket": measure_cli_call(local=True),
        }),
    Row("idle", [
        Metric("mb", "Idle server, resident memory", "MB", 12),
        Metric("wakeups", "Idle server, in one second", "wake-ups", 0),
    ], {"farpoold": measure_idle_server}, max_repeats=3),
]
