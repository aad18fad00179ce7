"""farpool.Executor as a concurrent.futures.Executor."""
import asyncio
import concurrent.futures as futures
import gc
import itertools
import operator
import os
import pickle
import sys
import threading
import time
import weakref
from pathlib import Path

import pytest

import farpool
import remote_calls
from harness import TIMEOUT, is_alive, wait_until


@pytest.fixture
def executor(client_options, temp_directory):
    with farpool.Executor(**client_options) as created:
        yield created
        (temp_directory / "release").touch()


def wait_for_start(temp_directory, name="started"):
    wait_until((temp_directory / name).exists, "the call to start")
    return int((temp_directory / name).read_text())


def test_submit_map_wait_and_as_completed(executor):
    assert isinstance(executor, futures.Executor)
    assert executor.submit(int, "ff", base=16).result() == 255
    assert executor.submit(dict, fn=1).result() == {"fn": 1}
    assert executor.submit(os.getpid).result() != os.getpid()
    assert executor.submit(lambda: lambda x: x + 1).result()(1) == 2
    for chunksize in 1, 7:
        products = executor.map(operator.mul, range(500), range(1, 600), chunksize=chunksize)
        assert list(products) == [n * (n + 1) for n in range(500)]

    pending = [executor.submit(abs, -n) for n in range(50)]
    assert sorted(future.result() for future in futures.as_completed(pending)) == list(range(50))
    assert futures.wait(pending).done == set(pending)


def test_asyncio_run_in_executor(executor):
    async def main():
        loop = asyncio.get_running_loop()
        return await asyncio.gather(*(loop.run_in_executor(executor, pow, 2, n) for n in range(9)))
    assert asyncio.run(main()) == [2**n for n in range(9)]


def test_threads_and_callbacks_may_submit(executor):
    chained = futures.Future()
    executor.submit(abs, -1).add_done_callback(
        lambda first: chained.set_result(executor.submit(str, first.result())))
    assert chained.result(TIMEOUT).result() == "1"
    with futures.ThreadPoolExecutor(4) as threads:
        sums = threads.map(lambda n: sum(executor.map(abs, range(n))), range(100, 108))
        assert list(sums) == [sum(range(n)) for n in range(100, 108)]


def test_exceptions_keep_their_type_and_remote_traceback(executor):
    with pytest.raises(remote_calls.TwoPartError, match="1/2") as caught:
        executor.submit(remote_calls.raise_two_part_error).result()
    assert caught.value.left == 1
    assert isinstance(caught.value.__cause__, farpool.RemoteTraceback)
    assert "raise TwoPartError(1, 2)" in str(caught.value.__cause__)

    missing = executor.submit(open, "/no/such/file").exception()
    assert (type(missing), missing.filename) == (FileNotFoundError, "/no/such/file")
    assert isinstance(executor.submit(remote_calls.raise_unpicklable_error).exception(), KeyError)
    assert executor.submit(sys.exit, 3).exception().code == 3


def test_an_unpicklable_call_fails_only_its_own_future(executor):
    assert "pickle" in str(executor.submit(id, threading.Lock()).exception())
    assert "pickle" in str(executor.submit(threading.Lock).exception())
    assert executor.submit(len, bytes(3_000_000)).result() == 3_000_000
    assert executor.submit(bytes, 3_000_000).result() == bytes(3_000_000)


def test_payloads_over_the_limit_name_it(make_server):
    server = make_server("--max-payload", "1MiB")
    with farpool.Executor(server=server.ipc_url) as executor:
        for call in (len, bytes(2_000_000)), (bytes, 2_000_000):
            with pytest.raises(farpool.Error, match="max-payload"):
                executor.submit(*call).result()
        assert executor.submit(len, "ok").result() == 2


def test_a_call_that_kills_its_worker_fails_alone(executor):
    pending = [executor.submit(remote_calls.kill_worker_on_three, n) for n in range(8)]
    error = pending.pop(3).exception()
    assert isinstance(error, farpool.TaskFailed) and isinstance(error, farpool.WorkerDied)
    assert error.result.signal == 9
    assert [future.result() for future in pending] == [0, 1, 2, 4, 5, 6, 7]


def test_a_timeout_kills_the_call(client_options):
    with farpool.Executor(**client_options, timeout=0.2) as executor:
        assert executor.submit(time.sleep, 999).exception().result.state == "timed_out"


def test_output_is_forwarded_to_the_matching_stream(executor, capsys):
    executor.submit(print, "é out").result()
    executor.submit(lambda: print("err", file=sys.stderr)).result()
    executor.submit(abs, 1).result()
    assert tuple(capsys.readouterr()) == ("é out\n", "err\n")


def test_max_workers_limits_how_many_run_at_once(client_options):
    with farpool.Executor(1, **client_options) as executor:
        pending = [executor.submit(remote_calls.measure_interval) for _ in range(6)]
        intervals = [future.result() for future in pending]
    assert all(earlier[1] <= later[0] for earlier, later in zip(intervals, intervals[1:]))


def test_queued_calls_can_be_cancelled_and_running_ones_finish(client_options, temp_directory):
    executor = farpool.Executor(1, **client_options)
    running, cancelled, *drained = [
        executor.submit(remote_calls.wait_for_release, temp_directory, str(n)) for n in range(5)
    ]
    wait_for_start(temp_directory, "0")
    assert running.running() and not running.cancel() and cancelled.cancel()
    executor.shutdown(wait=False, cancel_futures=True)
    assert all(future.cancelled() for future in futures.wait(drained, TIMEOUT).done)
    with pytest.raises(RuntimeError, match="after shutdown"):
        executor.submit(abs, 1)

    (temp_directory / "release").touch()
    executor.shutdown()
    assert running.result(0) == "0"
    assert not any((temp_directory / str(n)).exists() for n in range(1, 5))
    with farpool.Client(**client_options) as client:
        assert client.call("echo", "the server goes on") == b"the server goes on"


def test_terminate_workers_stops_running_calls(executor, temp_directory):
    running = executor.submit(remote_calls.wait_for_release, temp_directory)
    pid = wait_for_start(temp_directory)
    executor.terminate_workers()
    assert isinstance(running.exception(TIMEOUT), farpool.Error)
    wait_until(lambda: not is_alive(pid), "the worker to be killed")


def test_more_calls_than_the_queue_holds_all_run(make_server):
    server = make_server("--threads", 1, "--queue", 1)
    with farpool.Executor(server=server.ipc_url) as executor:
        assert sum(executor.map(abs, range(1000))) == sum(range(1000))


def test_a_disconnect_fails_running_calls_and_not_queued_ones(server, make_proxy, temp_directory):
    proxy = make_proxy(server)
    with farpool.Executor(1, server=proxy.url, token_file=server.token_file) as executor:
        running = executor.submit(remote_calls.wait_for_release, temp_directory)
        waiting = executor.submit(abs, -1)
        wait_for_start(temp_directory)
        proxy.disconnect_all()
        assert isinstance(running.exception(), farpool.Unavailable)
        assert waiting.result() == 1


def test_an_abandoned_executor_finishes_and_is_freed(client_options):
    def count_sockets():
        gc.collect()
        return sum(path.is_socket() for path in Path("/proc/self/fd").iterdir())
    before = count_sockets()
    assert farpool.Executor(**client_options).submit(abs, -1).result() == 1
    wait_until(lambda: count_sockets() <= before, "its connection to close")


def test_executor_requires_the_admin_role(server):
    token = server.create_token("plain", "caller").env["FARPOOL_TOKEN"]
    with pytest.raises(farpool.Denied, match="admin role"):
        farpool.Executor(server=server.url, token=token)


def test_invalid_arguments_raise_immediately(client_options):
    with pytest.raises(ValueError, match="max_workers"):
        farpool.Executor(0, **client_options)
    with pytest.raises(TypeError, match="server="):
        farpool.Executor(client_options["server"])
    with pytest.raises(farpool.NotFound, match="nowhere"):
        farpool.Executor(pool="nowhere", **client_options)


def test_another_python_version_is_a_clear_error(executor, monkeypatch):
    monkeypatch.setattr("farpool.executor.messages.SIGNATURE", b"farpool.Executor/2 cpython 3.4\n")
    with pytest.raises(farpool.TaskFailed, match=r"client runs cpython 3\.4 and the server cpy"):
        executor.submit(abs, 1).result()


def test_workers_belong_to_one_executor_and_end_with_it(client_options):
    first, other = farpool.Executor(1, **client_options), farpool.Executor(**client_options)
    with first, other:
        first_ids, other_ids = set(), set()
        for _ in range(10):
            first_ids |= set(first.map(remote_calls.get_process_id, range(4)))
            other_ids |= set(other.map(remote_calls.get_process_id, range(4)))
        assert len(first_ids) == 1 and len(other_ids) <= 2 and first_ids.isdisjoint(other_ids)
        assert (first._max_workers, other._max_workers) == (1, 2)
        daemon_id = first.submit(remote_calls.start_daemon).result()
    assert not any(map(is_alive, first_ids | other_ids))
    wait_until(lambda: not is_alive(daemon_id), "the worker's child to be terminated")


def test_workers_keep_their_state_past_the_keep_alive(make_server):
    server = make_server("--worker-keep-alive", "0")
    with farpool.Executor(1, server=server.ipc_url) as executor:
        assert len({executor.submit(os.getpid).result() for _ in range(20)}) == 1


def test_workers_of_different_servers_have_one_hash_seed(make_server):
    hashes = set()
    for server in make_server(), make_server():
        with farpool.Executor(server=server.ipc_url) as executor:
            hashes |= set(executor.map(hash, ["tea"] * 20))
    assert len(hashes) == 1


def test_map_is_lazy_with_buffersize_and_releases_yielded_results(executor):
    numbers = itertools.count()
    results = executor.map(abs, numbers, buffersize=3)
    assert [next(results) for _ in range(5)] == [0, 1, 2, 3, 4] and next(numbers) == 8
    for chunksize in 1, 2:
        results = executor.map(set, ["a", "b", "c"], chunksize=chunksize)
        reference = weakref.ref(next(results))
        wait_until(lambda: reference() is None, "the result to be freed")


def test_calls_wait_at_the_servers_memory_limit(make_server):
    server = make_server("--threads", 2, "--max-queued-bytes", "3MiB")
    with farpool.Executor(server=server.ipc_url) as executor:
        sizes = [0] * 500 + [1 << 20] * 40  # The short calls enlarge the send window.
        assert list(executor.map(len, map(bytes, sizes))) == sizes


def test_a_pool_with_a_queue_grows_to_its_max(make_server, temp_directory):
    server = make_server("--core", 1, "--max", 3, "--queue", 5)
    with farpool.Executor(server=server.ipc_url) as executor:
        for index in range(12):
            executor.submit(remote_calls.wait_for_release, temp_directory, f"call{index}")
        try:
            wait_until(lambda: len(list(temp_directory.glob("call*[0-9]"))) == 3, "3 calls to run")
        finally:
            (temp_directory / "release").touch()


def test_other_input_to_the_python_function_is_a_clear_error(client_options):
    with farpool.Client(**client_options) as client:
        for text in b"", b"print(1)\nprint(2)", pickle.dumps(1):
            with pytest.raises(farpool.TaskFailed, match="from farpool.Executor"):
                client.call("python", text)


def test_word_counts_of_the_system_headers_equal_local_ones(executor):
    paths = [str(path) for path in Path("/usr/include").glob("linux/*.h")]
    assert len(paths) > 100
    expected_counts = list(map(remote_calls.count_words, paths))
    assert list(executor.map(remote_calls.count_words, paths)) == expected_counts


def test_requests_of_the_released_executor_are_served(client_options):
    """Its pickles name functions of the module `farpool.session`, here with protocol 0 opcodes."""
    part = pickle.dumps(abs) + pickle.dumps({})
    call = b"(cfarpool.session\ndefinition\n(I0\ntR(I-7\nt(dt."
    version_line = b"cpython %d.%d\n" % sys.version_info[:2]
    with farpool.Client(**client_options) as client:
        replies = [client.call("python", version_line + pickle.dumps((b"id", (0,), parts, call)))
                   for parts in ({}, {0: part}, {})]
    assert [reply[:1] for reply in replies] == [b"M", b"R", b"R"]
    assert pickle.loads(replies[2][17:]) == 7


def test_results_for_the_released_executor_name_no_newer_module(client_options):
    call = pickle.dumps((eval, ("lambda: 7", {}), {}))
    with farpool.Client(**client_options) as client:
        reply = client.call("python", b"cpython %d.%d\n" % sys.version_info[:2]
                            + pickle.dumps((b"id", (), {}, call)))
    assert b"farpool" not in reply and pickle.loads(reply[17:])() == 7
