"""A token's quotas, and how they combine with the other features."""
import re
import urllib.request

import pytest

from harness import TIMEOUT, wait_until
from wire import BLOCKING_TASK, get_code, get_reason, get_state, make_echo_task, make_shell_task

CONFIG = """
[command fail]
argv = false
[command flood]
argv = yes
[pool other]
threads = 1
"""


@pytest.fixture
def server(make_server):
    return make_server("--threads", 2, "--grace", "0", config=CONFIG)


def create_token(server, *quotas, name="team", role="caller"):
    return server.cli("token", "create", name, "--role", role, *quotas)


@pytest.fixture
def connect_with(server, connect):
    """connect_with(*quotas, name=, role=) creates a token, and returns a Wire that uses it."""
    return lambda *quotas, **options: connect(server, create_token(server, *quotas, **options))


def get_token(server, name="team"):
    return next(token for token in server.cli.run_json("token list") if token["name"] == name)


def get_usage(server, name="team"):
    return {key: int(value) for key, value in get_token(server, name)["usage"].items()}


def get_states(wire, handles):
    return [get_state(wire.poll(handle)) for handle in handles]


def get_start_order(wire, handles):
    start_times = [wire.wait(handle).started_us for handle in handles]
    return sorted(range(len(handles)), key=start_times.__getitem__)


@pytest.mark.parametrize("method", ["invoke", "submit"])
@pytest.mark.parametrize("flag, value, allowed, denied", [
    ("--pools", "other,x", {"pool": "other"}, {}),
    ("--functions", "x,echo", {}, {"function": "sleep"}),
    ("--max-priority", 3, {"options": {"priority": 3}}, {"options": {"priority": 4}}),
])
def test_denial_names_its_quota(connect_with, method, flag, value, allowed, denied):
    team = connect_with(flag, value)
    team.call_ok(method, task=make_echo_task() | allowed)
    reply = team.call(method, task=make_echo_task() | denied)
    assert get_code(reply) == "PERMISSION_DENIED" and reply.never_started
    assert flag in reply.message and "'team'" in reply.message


def test_functions_quota_filters_the_list_and_excludes_commands(server, connect_with):
    team = connect_with("--functions", "echo", role="admin")
    assert [each.name for each in team.call_ok("list_functions").functions] == ["echo"]
    team.expect_error("PERMISSION_DENIED", "submit", task=make_shell_task("true"))


def test_change_applies_to_open_connections_but_not_to_repeats(server, connect_with):
    team = connect_with("--max-priority", 5)
    handle = team.submit(make_echo_task(), key=b"k")
    server.cli("token", "set", "team", "--functions", "sleep", "--max-store", 0, "--max-queued", 0)
    team.expect_error("PERMISSION_DENIED", "invoke", task=make_echo_task())
    assert team.submit(make_echo_task(), key=b"k") == handle
    server.cli("token", "set", "team", "--functions", "*", "--max-store", "unlimited",
               "--max-queued", "unlimited")
    team.submit(make_echo_task())
    assert get_token(server)["quotas"].keys() == {"max_priority"}


def test_invalid_change_is_refused_whole(server, wire):
    create_token(server)
    assert "nobody" in server.cli.expect_failure("token", "set", "nobody", "--max-running", 1)
    wire.expect_error("INVALID_ARGUMENT", "update_token", name="team",
                      quotas={"pools": "other", "max_running": 0})
    assert get_token(server)["quotas"] == {}


def test_throttled_tasks_take_no_thread_and_no_queue_capacity(make_server, connect):
    server = make_server("--threads", 2, "--queue", 1)
    team = connect(server, create_token(server, "--max-running", 1))
    handles = [team.submit_blocking_task(), *team.submit_all([BLOCKING_TASK] * 5)]
    assert server.cli("call", "echo", "served") == "served"
    assert get_states(team, handles) == ["running"] + 5 * ["queued"]
    assert team.get_stats().queued == 5
    assert re.search(r"^team +caller +1/1 +5 ", server.cli("token", "list"), re.M)


def test_throttled_tasks_leave_memory_for_other_tokens(make_server, connect):
    server = make_server("--threads", 2, "--max-queued-bytes", "64KiB")
    team = connect(server, create_token(server, "--max-running", 1))
    team.submit_blocking_task()
    while get_code(reply := team.call("submit", task=make_echo_task(b"x" * 1000))) == "OK":
        pass
    assert "--max-running" in reply.message and reply.retry_after_ms
    connect(server).call_ok("invoke", task=make_echo_task(b"x" * 20_000))


@pytest.mark.parametrize("max_running", [1, 3])
def test_tasks_start_by_priority_and_then_by_arrival(connect_with, max_running):
    team = connect_with("--max-running", max_running)
    blocker = team.submit_blocking_task("other")
    task = {"function": "sleep", "input": b"1", "pool": "other"}  # so that start times differ
    handles = [team.submit(task | {"options": {"priority": priority}})
               for priority in (0, 0, 2, 0, 1, 2)]
    team.call_ok("cancel", handle=blocker)
    assert get_start_order(team, handles) == [2, 5, 4, 0, 1, 3]


def test_max_running_applies_to_tasks_that_are_already_queued(server, wire, connect_with):
    team = connect_with()
    handles = [team.submit_blocking_task(), team.submit_blocking_task(),
               *team.submit_all([BLOCKING_TASK] * 3)]
    server.cli("token", "set", "team", "--max-running", 1)
    team.call_ok("cancel", handle=handles[0])
    wire.call_ok("invoke", task=make_echo_task())
    assert get_states(team, handles[1:]) == ["running"] + 3 * ["queued"]
    server.cli("token", "set", "team", "--max-running", "unlimited")
    team.wait_for_state(handles[2], "running")


def test_throttling_with_cancels_timeouts_retries_and_dependencies(connect_with):
    team = connect_with("--max-running", 1)
    blocker = team.submit_blocking_task()
    cancelled = team.submit(make_echo_task())
    timed_out = team.submit(BLOCKING_TASK | {"options": {"timeout_ms": 10}})
    retried = team.submit({"function": "fail", "options": {"retries": 1}})
    first = team.submit(make_echo_task())
    dependents = [team.submit(make_echo_task(after=[handle])) for handle in (first, cancelled)]
    invoke = team.start("invoke", task=make_echo_task())
    team.call_ok("cancel", handle=cancelled)
    assert get_state(team.wait(dependents[1])) == "cancelled"
    assert get_state(team.poll(timed_out)) == "queued" and team.is_pending(invoke)
    team.call_ok("cancel", handle=blocker)
    assert get_state(team.wait(timed_out)) == "timed_out"
    assert team.wait(retried).attempts == 2
    assert get_state(team.wait(dependents[0])) == "succeeded"
    assert get_state(team.wait_for_reply(invoke).result) == "succeeded"


def test_shutdown_runs_throttled_tasks(wire, connect_with):
    team = connect_with("--max-running", 1)
    blocker = team.submit_blocking_task()
    handle = team.submit(make_echo_task() | {"pool": "other"})
    wire.call_ok("shutdown", pool="other")
    terminated = wire.start("await_termination", pool="other")
    assert wire.is_pending(terminated)
    team.call_ok("cancel", handle=blocker)
    wire.wait_for_reply(terminated)
    assert get_state(team.poll(handle)) == "succeeded"


def test_shutdown_now_drains_throttled_tasks_in_order(server, connect_with):
    team = connect_with("--max-running", 1)
    team.submit_blocking_task()
    handles = [team.submit(make_echo_task(priority=priority)) for priority in (0, 1, 0)]
    drained = server.cli("shutdown", "--now", "--pool", "default").split()
    assert drained == [handles[1], handles[0], handles[2]]
    assert get_reason(team.wait(handles[0]).result) == "drained"


@pytest.mark.parametrize("stop", ["stop", "kill"])
def test_quotas_and_throttled_tasks_survive_a_restart(server, connect, stop):
    token = create_token(server, "--max-running", 1, "--pools", "default", "--expires", "1d")
    team = connect(server, token)
    handles = [team.submit_blocking_task(), *team.submit_all([BLOCKING_TASK] * 2)]
    before = get_token(server)
    getattr(server, stop)()
    server.start()
    team = connect(server, token)
    team.wait_for_state(handles[0], "running")
    assert server.cli("call", "echo", "served") == "served"
    assert get_states(team, handles[1:]) == 2 * ["queued"]
    assert get_token(server) == before


def test_max_queued_counts_every_waiting_task_and_no_starting_one(server, connect_with):
    team = connect_with("--max-running", 1, "--max-queued", 2)
    handles = team.submit_all([BLOCKING_TASK, BLOCKING_TASK, make_echo_task(delay_ms=3_600_000)])
    for method in ("submit", "invoke"):
        reply = team.call(method, task=make_echo_task())
        assert get_code(reply) == "RESOURCE_EXHAUSTED" and "--max-queued of 2" in reply.message
    team.call_ok("cancel", handle=handles[2])
    team.submit(make_echo_task())


def test_map_waits_at_max_queued(server):
    token = create_token(server, "--max-running", 1, "--max-queued", 1)
    team = server.cli.with_env(FARPOOL_TOKEN=token, FARPOOL_TOKEN_FILE=None)
    assert team("map", "echo", input=b"a\nb\nc\nd\ne\n").split() == list("abcde")


def test_max_store_counts_inputs_and_results_until_they_are_forgotten(server, connect_with):
    team = connect_with("--max-store", 100_000)
    task = make_echo_task(b"x" * 30_000)
    finished = team.submit(task)
    team.wait(finished)
    ids = team.start_calls(
        [team.make_call("submit", task=task | {"options": {"delay_ms": 3_600_000}})
         for _ in range(3)])
    replies = [team.wait_for_reply(call_id) for call_id in ids]
    assert [get_code(reply) for reply in replies] == ["OK", "OK", "RESOURCE_EXHAUSTED"]
    assert "--max-store" in replies[2].message
    assert 90_000 < get_usage(server)["store_bytes"] < 91_000
    team.call_ok("invoke", task=task)
    team.call_ok("forget", handle=finished)
    assert 60_000 < get_usage(server)["store_bytes"] < 61_000
    team.submit(make_echo_task())


def test_running_output_counts_towards_max_store(server, connect_with):
    team = connect_with("--max-store", "1MiB")
    handles = team.submit_all([{"function": "flood"}] * 2)
    results = [team.wait(handle).result for handle in handles]
    assert all("--max-store of 1MiB" in result.message for result in results)
    assert 1 << 19 < get_usage(server)["store_bytes"] <= 1 << 20
    for handle in handles:
        team.call_ok("forget", handle=handle)
    assert get_usage(server)["store_bytes"] == 0


def test_token_over_an_equal_share_evicts_no_result_of_another(make_server, connect):
    server = make_server("--max-store", "2MiB")
    small, large = (connect(server, create_token(server, name=name)) for name in ("small", "large"))
    handle = small.submit(make_echo_task())
    small.wait(handle)
    while get_code(reply := large.call("submit", task=make_echo_task(b"x" * 50_000))) == "OK":
        pass
    assert "--max-store" in reply.message
    assert get_state(small.poll(handle)) == "succeeded"


def test_expiry_closes_open_connections_and_can_be_extended(server):
    team = server.create_token("team", "caller")
    waiting = team.popen("call", "sleep", "3600000")
    wait_until(lambda: get_usage(server)["running"] == 1)
    server.cli("token", "set", "team", "--expires", "100ms")
    assert b"expired" in waiting.communicate(timeout=TIMEOUT)[1]
    assert "expired" in team.expect_failure("ping")
    assert re.search(r"^team .* expired ", server.cli("token", "list"), re.M)
    server.cli("token", "set", "team", "--expires", "never")
    team("ping")


@pytest.mark.parametrize("is_revoked_first", [False, True])
def test_revoke_cancels_only_the_tasks_of_its_token(server, wire, connect_with, is_revoked_first):
    team = connect_with("--max-running", 1)
    unrelated = wire.submit_blocking_task()
    handles = [team.submit_blocking_task(), team.submit(BLOCKING_TASK),
               team.submit(make_echo_task(fixed_delay_ms=3_600_000))]
    if is_revoked_first:
        server.cli("token", "revoke", "team")
        assert get_states(wire, handles[:2]) == ["running", "queued"]
    server.cli("token", "revoke", "team", "--cancel-tasks")
    assert [get_state(wire.wait(handle)) for handle in handles] == 3 * ["cancelled"]
    assert get_state(wire.poll(unrelated)) == "running"
    assert "no token" in server.cli.expect_failure("token", "revoke", "team", "--cancel-tasks")
    connect_with().call_ok("invoke", task=make_echo_task())


def read_metrics(server):
    url = re.search(r"url=(http://127.0.0.1:\d+)", server.read_log()).group(1)
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(f"{url}/metrics", timeout=TIMEOUT) as response:
        lines = response.read().decode().splitlines()
    return {name: float(value) for name, value in (
        line.split() for line in lines if not line.startswith("#"))}


def test_metrics_have_function_and_owner_labels(make_server, connect):
    server = make_server("--threads", 2, "--http", "127.0.0.1:0", config=CONFIG)
    team = connect(server, create_token(server, "--max-running", 1, "--max-queued", 1))
    for function in ("echo", "fail", "echo"):
        team.call_ok("invoke", task={"function": function})
    team.submit_blocking_task()
    team.submit(BLOCKING_TASK)
    team.expect_error("RESOURCE_EXHAUSTED", "submit", task=BLOCKING_TASK)
    metrics = read_metrics(server)
    assert metrics['farpool_function_completed_total{function="echo",owner="team"}'] == 2
    assert metrics['farpool_function_failed_total{function="fail",owner="team"}'] == 1
    for name in ("running_tasks", "queued_tasks", "throttled_tasks", "refused_total"):
        assert metrics[f'farpool_owner_{name}{{owner="team"}}'] == 1


def test_metrics_have_a_bounded_number_of_owners(make_server, connect):
    server = make_server("--http", "127.0.0.1:0")
    wire = connect(server)
    for index in range(110):
        wire.call_ok("create_token", name=f"t{index}", role="ROLE_CALLER",
                     public_key=bytes([index]) * 32, quotas={"max_running": 1})
    names = [name for name in read_metrics(server) if name.startswith("farpool_owner_running")]
    assert len(names) == 101 and '"(other)"' in names[-1]
