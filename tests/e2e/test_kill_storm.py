"""Handle durability and at-most-once execution, under random SIGKILLs and network faults."""
import collections
import itertools
import json
import random
import subprocess
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

from harness import SANITIZED, wait_until
from wire import get_reason, get_state

SEED = 20270104
LOST_EXIT_CODE = 125
CLIENT_COUNT = 3
MIN_SUCCESSES_PER_KILL = 3


class Workload:
    """Clients that submit and await commands, each of which appends its name to `run_log`."""

    def __init__(self, cli, run_log):
        self.cli, self.run_log = cli, run_log
        self.task_indices = itertools.count()
        self.stop_requested = threading.Event()
        self.process_marker = uuid.uuid4().hex
        # By task name. A report is the exit code and the JSON output of `farpool await`.
        self.retries, self.handles, self.reports = {}, {}, {}

    def submit_task(self, rng):
        """Returns the task's name, or None if the client could not connect."""
        name = str(next(self.task_indices))
        self.retries[name] = rng.choice([0, 0, 2])
        process = self.cli.run("submit", "--retries", self.retries[name], "--", "sh", "-c",
                               f'echo $1 >> {self.run_log}; sleep $2; echo "$1 $$"',
                               self.process_marker, name, rng.choice([0, 0, 0.02, 0.1]))
        if process.returncode != 0:
            return None
        self.handles[name] = process.stdout.decode().strip()
        return name

    def run_client(self, seed):
        rng = random.Random(seed)
        while not self.stop_requested.is_set():
            for name in filter(None, [self.submit_task(rng) for _ in range(3)]):
                process = self.cli.run("await", "--json", self.handles[name])
                if process.stdout:
                    self.reports[name] = (process.returncode, json.loads(process.stdout))

    def count_successes(self):
        return sum(exit_code == 0 for exit_code, _ in list(self.reports.values()))


def inject_network_fault(proxy, rng):
    time.sleep(rng.uniform(0, 0.08))  # randomizes the time of the fault; not a wait for a condition
    rng.choice([proxy.disconnect_all, proxy.half_close, proxy.pause, proxy.resume, proxy.resume])()
    time.sleep(rng.uniform(0, 0.08))
    proxy.resume()


def test_every_handle_resolves_and_no_task_runs_twice(make_server, make_proxy, connect,
                                                      temp_directory, scale):
    server = make_server("--threads", 3)
    proxy = make_proxy(server)
    workload = Workload(server.cli.with_env(FARPOOL_SERVER=proxy.url), temp_directory / "runs")
    kill_count = scale(8 if SANITIZED else 20, 1000)
    rng = random.Random(SEED)
    with ThreadPoolExecutor(CLIENT_COUNT) as executor:
        clients = [executor.submit(workload.run_client, SEED + n) for n in range(CLIENT_COUNT)]
        try:
            for _ in range(kill_count):
                required_count = workload.count_successes() + MIN_SUCCESSES_PER_KILL
                wait_until(lambda: workload.count_successes() >= required_count,
                           f"{MIN_SUCCESSES_PER_KILL} more tasks to succeed")
                inject_network_fault(proxy, rng)
                server.kill()
                server.start()
        finally:
            workload.stop_requested.set()
            for client in clients:
                client.result()

    wire = connect(server)
    tasks = {name: wire.wait(handle) for name, handle in workload.handles.items()}
    wait_until(lambda: wire.call_ok("ping").load == 0, "the unacknowledged tasks to finish")
    run_counts = collections.Counter(workload.run_log.read_text().split())
    assert all(count <= 1 + workload.retries[name] for name, count in run_counts.items())
    assert len(set(workload.handles.values())) == len(workload.handles)
    for name, task in tasks.items():
        assert run_counts[name] <= task.attempts
        if get_state(task) == "lost":
            assert get_reason(task.result) == "server_stopped"
            assert task.attempts == 1 + workload.retries[name], "lost with retries remaining"
        else:
            assert get_state(task) == "succeeded"
            assert task.result.output.split()[0] == name.encode() and run_counts[name] >= 1
    for name, (exit_code, report) in workload.reports.items():
        assert report["state"] == get_state(tasks[name])
        assert report.get("output", "").encode() == tasks[name].result.output
        assert exit_code == (LOST_EXIT_CODE if report["state"] == "lost" else 0)
    state_counts = collections.Counter(map(get_state, tasks.values()))
    print(state_counts, len(workload.reports), "reported")
    assert state_counts["succeeded"] >= MIN_SUCCESSES_PER_KILL * kill_count
    assert state_counts["succeeded"] > state_counts["lost"]
    assert subprocess.run(["pgrep", "-f", workload.process_marker]).returncode == 1
