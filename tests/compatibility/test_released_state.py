"""State directories that release 0.1.0 wrote open with nothing missing."""
import json
import os
import tarfile

import pytest

from generate_state import (CALLER_SUBMISSION, KEYED_SUBMISSIONS, LARGE_INPUT, RETENTION_FLAG,
                            SPOOLED_LOG, SPOOLED_OUTPUT, make_echo_task)
from released_protocol import RELEASE, Connection, ServerProcess, convert_to_dict, wait_until


@pytest.fixture(params=["sigterm", "sigkill"])
def manifest(request, directory):
    """Extracts a state directory into `directory`, and returns its manifest."""
    with tarfile.open(RELEASE / f"state-after-{request.param}.tar.xz") as archive:
        for member in archive:
            member.uid, member.gid = os.getuid(), os.getgid()
        archive.extractall(directory, numeric_owner=True)
    return json.loads((directory / "manifest.json").read_text())


@pytest.fixture(params=["first_start", "second_start"])
def server(request, manifest, directory, start_server):
    """The second start reads the store as the first has migrated it."""
    if request.param == "second_start":
        first_server = ServerProcess(directory, RETENTION_FLAG)
        try:
            first_server.connect_as_admin().call_method("await", handles=[
                task["handle"] for name, task in manifest["tasks"].items() if "queued" in name])
        finally:
            first_server.stop_process()
    return start_server(RETENTION_FLAG)


def get_handles(manifest):
    return {name: task["handle"] for name, task in manifest["tasks"].items()}


def test_finished_tasks_keep_their_results_and_keys(server, manifest):
    admin, handles = server.connect_as_admin(), get_handles(manifest)
    for name in manifest["finished"]:
        assert convert_to_dict(admin.poll_task(handles[name])) == manifest["tasks"][name]
    assert admin.read_output(handles["spooled"]) == (SPOOLED_OUTPUT, SPOOLED_LOG)
    assert admin.get_error_code("poll", handle=manifest["forgotten"]) == "OUT_OF_RANGE"
    assert [task.handle for task in admin.call_method("list_tasks").tasks] == [*handles.values()]

    for name, fields in KEYED_SUBMISSIONS.items():
        assert admin.submit_task(**fields) == handles[name]
    assert admin.get_error_code("submit", **CALLER_SUBMISSION) == "ALREADY_EXISTS"
    caller = Connection(server, manifest["token"])
    assert caller.submit_task(**CALLER_SUBMISSION) == handles["caller"]
    assert [task.handle for task in caller.call_method("list_tasks").tasks] == [handles["caller"]]

    new_handle = admin.submit_task(make_echo_task(b"new", after=[handles["succeeded"]]))
    assert new_handle not in [*handles.values(), manifest["forgotten"]]
    assert admin.await_task(new_handle).result.output == b"new"
    admin.call_method("forget", handle=handles["spooled"])
    assert admin.get_error_code("poll", handle=handles["spooled"]) == "OUT_OF_RANGE"


def test_unfinished_tasks_resume_in_their_pool(server, manifest):
    admin, handles = server.connect_as_admin(), get_handles(manifest)
    settings = admin.call_method("stats", pool="serial").pools[0].settings
    assert convert_to_dict(settings) == manifest["pool"]

    expected_outputs = {"queued_command": b"1\nstdin", "queued": b"queued",
                        "queued_large_input": LARGE_INPUT, "dependent": b"dependent",
                        "overdue": b"overdue"}
    tasks = {name: admin.await_task(handles[name]) for name in expected_outputs}
    assert {name: task.result.output for name, task in tasks.items()} == expected_outputs
    assert tasks["queued"].started_us < tasks["queued_large_input"].started_us
    assert tasks["queued"].finished_us <= tasks["dependent"].started_us
    assert admin.get_state(handles["running"]) == "STATE_LOST"

    run_count = admin.poll_task(handles["periodic"]).runs
    assert run_count >= 2
    wait_until(lambda: admin.poll_task(handles["periodic"]).runs > run_count)

    assert admin.get_state(handles["delayed"]) == "STATE_SCHEDULED"
    assert admin.get_state(handles["blocked"]) == "STATE_SCHEDULED"
    assert admin.poll_task(handles["delayed"]).due_us == pytest.approx(
        int(manifest["tasks"]["delayed"]["due_us"]), abs=1e6)
    admin.call_method("cancel", handle=handles["delayed"])
    result = convert_to_dict(admin.await_task(handles["blocked"]).result)
    assert result["reason"] == "REASON_DEPENDENCY_FAILED"
