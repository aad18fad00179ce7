"""Writes the state archives of a release, with that release's programs.

Usage: generate_state.py INSTALL_PREFIX OUTPUT_DIRECTORY

Each archive has state/ and manifest.json, which records the handles and what the released server
reported about them. Every due time is either in the past or a century ahead.
"""
import json
import sys
import tarfile
import tempfile
from pathlib import Path

from released_protocol import (Connection, ServerProcess, convert_to_dict, make_shell_task,
                               wait_until)

CENTURY_MS = 100 * 365 * 24 * 3600 * 1000
RETENTION_FLAG = "--retention=36500d"
SPOOLED_OUTPUT = b"0123456789abcde\n" * 16384
SPOOLED_LOG = b"log line\n" * 8192
LARGE_INPUT = bytes(range(256)) * 16


def make_echo_task(data, pool="", **options):
    return {"function": "echo", "input": data, "pool": pool, "options": options}


KEYED_SUBMISSIONS = {
    "keyed": {"task": make_echo_task(b"keyed"), "key": b"report-1"},
    "keyed_command": {"task": make_shell_task("echo $A", env=[b"A=1"], retries=2, label=b"nightly"),
                      "key": b"report-2"},
    "with_request_id": {"task": make_echo_task(b"resent"), "request_id": b"client-1\0\0\0\1"},
}
CALLER_SUBMISSION = {"task": make_echo_task(b"from the caller"), "key": b"report-1"}


def submit_finished_tasks(admin, caller):
    """Returns the handles by name."""
    tasks = {
        "succeeded": {"function": "sum", "input": b"100", "options": {"label": b"a label"}},
        "failed": make_shell_task("echo out; echo err >&2; exit 3", retries=1),
        "signalled": make_shell_task("kill -9 $$"),
        "timed_out": {"function": "sleep", "input": b"60000", "options": {"timeout_ms": 10}},
        "cancelled": make_echo_task(b"", delay_ms=CENTURY_MS),
        "spooled": make_shell_task(
            "yes 0123456789abcde | head -n 16384; yes log line | head -n 8192 >&2"),
    }
    handles = {name: admin.submit_task(task) for name, task in tasks.items()}
    handles |= {name: admin.submit_task(**fields) for name, fields in KEYED_SUBMISSIONS.items()}
    handles["caller"] = caller.submit_task(**CALLER_SUBMISSION)
    handles["dependency_failed"] = admin.submit_task(make_echo_task(b"", after=[handles["failed"]]))
    admin.call_method("cancel", handle=handles["cancelled"])
    admin.call_method("await", handles=handles.values())
    return handles


def submit_unfinished_tasks(admin):
    """Returns the handles by name. The first task blocks the pool `serial` for the others."""
    handles = {"running": admin.submit_task(make_shell_task("sleep 600") | {"pool": "serial"})}
    wait_until(lambda: admin.get_state(handles["running"]) == "STATE_RUNNING")

    def submit_named(name, task):
        handles[name] = admin.submit_task(task)

    submit_named("periodic", make_echo_task(b"tick", fixed_delay_ms=200))
    wait_until(lambda: admin.poll_task(handles["periodic"]).runs >= 2)
    submit_named("queued", make_echo_task(b"queued", "serial"))
    submit_named("queued_large_input", make_echo_task(LARGE_INPUT, "serial"))
    submit_named("queued_command", make_shell_task("echo $A; cat", env=[b"A=1"], priority=5)
                 | {"pool": "serial", "input": b"stdin"})
    submit_named("dependent", make_echo_task(b"dependent", after=[handles["queued"]]))
    submit_named("delayed", make_echo_task(b"delayed", delay_ms=CENTURY_MS))
    submit_named("blocked", make_echo_task(b"blocked", after=[handles["delayed"]]))
    submit_named("overdue", make_echo_task(b"overdue", delay_ms=1000))
    return handles


def populate_store(server, prefix):
    """Returns the manifest."""
    admin = server.connect_as_admin()
    token = server.run_client(prefix / "bin" / "farpool", "token", "create", "team",
                              "--role=caller").strip()
    pool = admin.call_method("create_pool", name="serial", threads=1, queue=50, reject="block")
    finished = submit_finished_tasks(admin, Connection(server, token))
    forgotten = admin.submit_task(make_echo_task(b"forgotten"))
    admin.await_task(forgotten)
    admin.call_method("forget", handle=forgotten)
    handles = finished | submit_unfinished_tasks(admin)
    return {"token": token, "forgotten": forgotten, "finished": list(finished),
            "pool": convert_to_dict(pool.settings),
            "tasks": {name: convert_to_dict(admin.poll_task(handle))
                      for name, handle in handles.items()}}


def write_archive(prefix, path, is_killed):
    with tempfile.TemporaryDirectory(prefix="fp-") as name:
        directory = Path(name)
        server = ServerProcess(directory, RETENTION_FLAG, program=prefix / "bin" / "farpoold")
        try:
            manifest = populate_store(server, prefix)
            if not is_killed:
                server.stop_process()
        finally:
            server.process.kill()
            server.process.wait()
        (directory / "manifest.json").write_text(json.dumps(manifest, indent=1))
        with tarfile.open(path, "w:xz") as archive:
            for member in ("state", "manifest.json"):
                archive.add(directory / member, member)


if __name__ == "__main__":
    install_prefix, output_directory = (Path(argument).resolve() for argument in sys.argv[1:])
    write_archive(install_prefix, output_directory / "state-after-sigterm.tar.xz", False)
    write_archive(install_prefix, output_directory / "state-after-sigkill.tar.xz", True)
