"""Named pools, their settings and their rejection policies, over the network."""
import pytest

from harness import wait_until
from wire import (BLOCKING_TASK, get_code, get_reason, get_state, make_command_task, make_echo_task,
                  make_shell_task)


def create_full_pool(wire, reject, **settings):
    """Creates pool "p" with 1 thread and a queue of 2, fills both, and returns the handles."""
    wire.call_ok("create_pool", name="p", threads=1, queue=2, reject=reject, **settings)
    tasks = [set_test_pool(make_echo_task(text)) for text in (b"1", b"2")]
    return [wire.submit_blocking_task("p"), *wire.submit_all(tasks)]


def set_test_pool(task):
    return task | {"pool": "p"}


def wait_for_outcome(wire, handle):
    result = wire.wait(handle).result
    return get_state(result), get_reason(result)


def test_abort_policy_rejects_with_never_started(wire):
    create_full_pool(wire, "abort")
    reply = wire.call("submit", task=set_test_pool(make_echo_task()))
    assert (get_code(reply), reply.transient, reply.never_started) == ("RESOURCE_EXHAUSTED", True,
                                                                       True)
    assert "pool 'p' is full" in reply.message and wire.get_stats("p").rejected == 1


def test_discarded_task_has_a_handle_that_resolves(wire):
    create_full_pool(wire, "discard")
    assert wait_for_outcome(wire, wire.submit(set_test_pool(make_echo_task()))) == ("cancelled",
                                                                                    "discarded")
    assert get_reason(wire.call_ok("invoke", task=set_test_pool(make_echo_task()))) == "discarded"


def test_discard_oldest_evicts_the_head(wire):
    blocker, oldest, retained = create_full_pool(wire, "discard-oldest")
    newest = wire.submit(set_test_pool(make_echo_task()))
    assert wait_for_outcome(wire, oldest) == ("cancelled", "evicted")
    wire.call_ok("cancel", handle=blocker)
    assert [wait_for_outcome(wire, h)[0] for h in (retained, newest)] == ["succeeded"] * 2


@pytest.mark.parametrize("reject, fields", [("block", {}), ("discard", {"wait_for_room": True})])
def test_blocked_submits_are_admitted_in_order_or_time_out(wire, reject, fields):
    blocker, *_ = create_full_pool(wire, reject)
    expired = wire.call("submit", task=set_test_pool(make_echo_task()), deadline_ms=20, **fields)
    assert (get_code(expired), expired.never_started) == ("DEADLINE_EXCEEDED", True)
    blocked = [
        wire.start("submit", task=set_test_pool(make_echo_task()), **fields) for _ in range(20)
    ]
    assert wire.is_pending(blocked[0])
    wire.call_ok("cancel", handle=blocker)
    handles = [wire.wait_for_reply(call_id).task.handle for call_id in blocked]
    assert [int(handle.split("-")[1]) for handle in handles] == list(range(4, 24))
    assert {wait_for_outcome(wire, handle)[0] for handle in handles} == {"succeeded"}


def test_shutdown_wakes_a_blocked_submit(wire):
    create_full_pool(wire, "block")
    blocked = wire.start("submit", task=set_test_pool(make_echo_task()))
    wire.call_ok("shutdown", pool="p")
    assert get_code(wire.wait_for_reply(blocked)) == "FAILED_PRECONDITION"


def test_caller_runs_blocks_only_that_connections_submits(server, wire, connect, latch):
    create_full_pool(wire, "caller-runs")
    caller_runs_id = wire.start("submit", task=set_test_pool(make_command_task(*latch.command)))
    next_submit_id = wire.start("submit", task=make_echo_task())
    wait_until(lambda: wire.get_stats("p").active == 2)
    assert get_state(connect(server).call_ok("submit",
                                             task=set_test_pool(make_echo_task()))) == "succeeded"
    assert wire.is_pending(caller_runs_id) and wire.is_pending(next_submit_id)
    latch.release()
    assert get_state(wire.wait_for_reply(caller_runs_id).task) == "succeeded"
    assert get_code(wire.wait_for_reply(next_submit_id)) == "OK"


def test_cancel_frees_queue_capacity_immediately(wire):
    _, queued, _ = create_full_pool(wire, "abort")
    assert get_state(wire.call_ok("cancel", handle=queued)) == "cancelled"
    wire.submit(set_test_pool(make_echo_task()))


def test_caller_that_waits_for_each_result_is_never_rejected(wire):
    wire.call_ok("create_pool", name="p", threads=1, queue=0)
    assert {get_state(wire.call_ok("invoke", task=set_test_pool(make_echo_task())))
            for _ in range(300)} == {"succeeded"}


def test_higher_priority_runs_first_and_ties_in_order(wire, temp_directory):
    wire.call_ok("create_pool", name="p", preset="single")
    blocker = wire.submit_blocking_task("p")
    handles = wire.submit_all([
        set_test_pool(make_shell_task(f"printf {name} >> {temp_directory}/order",
                                      priority=priority))
        for name, priority in zip("abcde", [0, 5, -1, 5, 0])
    ])
    wire.call_ok("cancel", handle=blocker)
    wire.call_ok("await", handles=handles)
    assert (temp_directory / "order").read_text() == "bdaec"


@pytest.mark.parametrize("grow_first, threads", [(False, [1, 1, 2, 3]), (True, [1, 2, 3, 3])])
def test_pool_grows_after_queueing_or_before(wire, grow_first, threads):
    wire.call_ok("create_pool", name="p", core=1, max=3, queue=1, grow_first=grow_first,
                 keep_alive_ms=20)
    handles = []
    for expected in threads:
        handles.append(wire.submit(set_test_pool(BLOCKING_TASK)))
        assert wire.get_stats("p").threads == expected
    wire.expect_error("RESOURCE_EXHAUSTED", "submit", task=set_test_pool(make_echo_task()))
    for handle in handles:
        wire.call_ok("cancel", handle=handle)
    wait_until(lambda: wire.get_stats("p").threads == 1, "the extra threads to exit")


def test_resizing_a_busy_pool_loses_nothing(wire, latch):
    wire.call_ok("create_pool", name="p", threads=4)
    handles = wire.submit_all([set_test_pool(make_command_task(*latch.command))] * 8)
    wait_until(lambda: wire.get_stats("p").active == 4)
    assert wire.call_ok("update_pool", name="p", threads=1, queue=1).active == 4
    wire.call_ok("update_pool", name="p", threads=6)
    wait_until(lambda: wire.get_stats("p").active == 6)
    latch.release()
    assert {get_state(task)
            for task in wire.call_ok("await", handles=handles).tasks} == {"succeeded"}


@pytest.mark.parametrize("settings, expected_text", [
    ({"core": 4, "max": 2}, "max"),
    ({"core": 1, "max": 2, "queue": -1}, "unbounded"),
    ({"queue": 0, "reject": "discard-oldest"}, "hand-off"),
    ({"threads": 0}, "max"),
    ({"queue": -2}, "queue"),
    ({"reject": "ignore"}, "discard-oldest"),
    ({"preset": "single", "threads": 2}, "one thread"),
    ({"core_timeout": True, "keep_alive_ms": 0}, "keep"),
])
def test_invalid_setting_is_rejected_with_the_reason(wire, settings, expected_text):
    assert expected_text in wire.expect_error("INVALID_ARGUMENT", "create_pool", name="p",
                                              **settings)
    before = wire.get_stats().settings
    wire.expect_error("INVALID_ARGUMENT", "update_pool", name="default", **settings)
    assert wire.get_stats().settings == before and len(wire.call_ok("stats").pools) == 1


@pytest.mark.parametrize("preset", ["fixed", "cached", "single", "scheduled", "forkjoin"])
def test_every_preset_is_bounded_runs_tasks_and_survives_restart(server, connect, preset):
    wire = connect(server)
    settings = wire.call_ok("create_pool", name="p", preset=preset).settings
    assert settings.queue >= 0 and settings.max <= 2048
    wire.expect_error("ALREADY_EXISTS", "create_pool", name="p")
    server.kill()
    wire = connect(server.start())
    assert wire.get_stats("p").settings == settings
    assert wire.wait(wire.submit(set_test_pool(make_echo_task(b"hi",
                                                              delay_ms=1)))).result.output == b"hi"


def test_sum_forks_in_a_forkjoin_pool(wire):
    wire.call_ok("create_pool", name="p", preset="forkjoin", threads=2)

    def run_sum_and_count_steals():
        result = wire.call_ok("invoke", task={"function": "sum", "input": b"30000000", "pool": "p"})
        assert result.output == b"450000015000000"
        return wire.get_stats("p").steals
    wait_until(run_sum_and_count_steals, "a subtask to run on the other thread")


def test_pools_are_created_from_the_config_file(make_server, connect):
    server = make_server(config="[pool io]\ncore = 2\nmax = 8\nqueue = 5\nreject = block\n")
    settings = connect(server).get_stats("io").settings
    assert (settings.core, settings.max, settings.queue, settings.reject) == (2, 8, 5, "block")
