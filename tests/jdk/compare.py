#!/usr/bin/python3
"""Runs random scripts on the JDK's ThreadPoolExecutor and on farpool's pool, and compares them.

Both drivers read one step per line, wait until the pool is quiescent, and print one observation.

    pool CORE MAX QUEUE POLICY HOURS    QUEUE is -1 if unbounded; HOURS is the keep-alive
    submit IGNORE | execute IGNORE      a task that blocks; with IGNORE 1 it ignores interrupts
    open N | fail N                     lets the Nth running task return or fail (N wraps around)
    cancel N INTERRUPT                  cancels the Nth task, counting back from the newest
    resize CORE MAX
    prestart | shutdown | shutdown-now
    end                                 stops the pool and unblocks every task

A task is observed as two letters. Its body is w (waiting), r (running), d (done), f (failed),
i (interrupted), c (run by the caller) or x (rejected). Its future is - (absent), p (pending),
s (succeeded), f (failed) or c (cancelled).
"""

import argparse
import random
import subprocess
import sys
from pathlib import Path

POLICIES = ["abort", "caller-runs", "discard", "discard-oldest"]
UNBOUNDED, HANDOFF = -1, 0
STEP_WEIGHTS = {
    "submit": 30, "execute": 12, "open": 18, "fail": 5, "cancel": 14, "resize": 9,
    "prestart": 2, "shutdown": 1.5, "shutdown-now": 1.5,
}
# Driver.java emulates exactly these differences.
DEPARTURES = ["CANCEL_FREES_THE_SLOT", "DROPPED_TASKS_SETTLE", "SHUTDOWN_IS_ALWAYS_AN_ERROR"]
DEPARTURE_SAMPLE_SIZE = 40

Script = list[str]


def generate_sizes(rng: random.Random, queue: int) -> str:
    core = rng.randint(0, 3)
    # Departure: farpool refuses a max that cannot be reached.
    spare = 0 if queue == UNBOUNDED else rng.randint(0, 2)
    return f"{core} {max(1, core + spare)}"


def generate_script(seed: int) -> Script:
    rng = random.Random(seed)
    queue = rng.choice([UNBOUNDED, HANDOFF, 1, 2, 4])
    # Departure: farpool refuses discard-oldest with a hand-off queue.
    policy = rng.choice(POLICIES[:-1] if queue == HANDOFF else POLICIES)
    script = [f"pool {generate_sizes(rng, queue)} {queue} {policy} {rng.randint(0, 1)}"]
    for step in rng.choices(list(STEP_WEIGHTS), list(STEP_WEIGHTS.values()), k=30):
        if step in ("submit", "execute"):
            step += f" {int(rng.random() < 0.25)}"
        elif step in ("open", "fail"):
            step += f" {rng.randrange(6)}"
        elif step == "cancel":
            step += f" {rng.randrange(6)} {rng.randint(0, 1)}"
        elif step == "resize":
            step += f" {generate_sizes(rng, queue)}"
        script.append(step)
    return script + ["end"]


def run_driver(command: list[str], lines: list[str]) -> list[str]:
    text = "".join(f"{line}\n" for line in lines)
    process = subprocess.run(command, input=text, stdout=subprocess.PIPE, text=True, check=True)
    return process.stdout.splitlines()


def flatten_scripts(scripts: list[Script]) -> list[str]:
    return [step for script in scripts for step in script]


def report_difference(seeds: range, scripts: list[Script], jdk: list[str], ours: list[str]) -> bool:
    pairs = zip(jdk, ours, strict=True)
    for seed, script in zip(seeds, scripts):
        history = []
        for step, (expected, actual) in zip(script, pairs):
            history.append(f"{step:28} {expected}")
            if expected != actual:
                history.append(f"{'but farpool has':28} {actual}")
                print(f"seed {seed} differs:", *history, sep="\n")
                return True
    return False


def main() -> int:
    parser = argparse.ArgumentParser(description="Compare farpool's thread pool with the JDK's.")
    parser.add_argument("--java", default="java")
    parser.add_argument("--driver", required=True, help="the program built from driver.c")
    parser.add_argument("--scripts", type=int, default=600)
    parser.add_argument("--first-seed", type=int, default=0)
    options = parser.parse_args()

    seeds = range(options.first_seed, options.first_seed + options.scripts)
    scripts = [generate_script(seed) for seed in seeds]
    steps = flatten_scripts(scripts)
    sample = flatten_scripts([generate_script(seed) for seed in range(DEPARTURE_SAMPLE_SIZE)])
    reruns = [line for name in DEPARTURES for line in [f"without {name}", *sample]]

    java = [options.java, "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]
    jdk = run_driver([*java, str(Path(__file__).with_name("Driver.java"))], steps + reruns)
    ours = run_driver([options.driver], steps + sample)
    if len(jdk) != len(steps) + len(DEPARTURES) * len(sample) or len(ours) != len(steps + sample):
        print("a driver did not print one observation per step")
        return 1
    if report_difference(seeds, scripts, jdk[:len(steps)], ours[:len(steps)]):
        return 1

    # Each departure must be needed, which also shows that the comparison can fail.
    for index, name in enumerate(DEPARTURES):
        start = len(steps) + index * len(sample)
        if jdk[start:start + len(sample)] == ours[len(steps):]:
            print(f"{name} is listed as a departure, but makes no difference")
            return 1
    print(f"{len(scripts)} scripts and {len(steps)} observations match")
    return 0


if __name__ == "__main__":
    sys.exit(main())
