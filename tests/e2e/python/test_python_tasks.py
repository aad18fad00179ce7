"""@farpool.task functions in a [python MODULE] section, and AsyncClient."""
import asyncio
import json
import signal
import subprocess
from pathlib import Path

import pytest

import farpool
from harness import TIMEOUT, wait_until

MODULE = '''
import asyncio, farpool
print("printed at import")

@farpool.task
def add(left, right=0):
    """Adds two numbers."""
    return left + right

@farpool.task(name="billing.get-loop", idempotent=True)
async def get_loop_id():
    await asyncio.sleep(0)
    return id(asyncio.get_running_loop()), farpool.get_current_task().attempt

@farpool.task
def succeed_on_attempt(attempt):
    current = farpool.get_current_task()
    if current.attempt < attempt:
        raise ConnectionError("not yet")
    return current._asdict()

@farpool.task
def decline():
    raise farpool.PermanentError("card declined")

@farpool.task
def return_set():
    return {1}

@farpool.function("shout")
def shout(text):
    return text.upper()
'''


@pytest.fixture
def server(make_server, temp_directory):
    (temp_directory / "app").mkdir()
    (temp_directory / "app" / "billing.py").write_text(MODULE)
    return make_server("--threads", 2, config=f"[python billing]\ncwd = {temp_directory}/app\n")


@pytest.fixture
def client(client_options):
    with farpool.Client(**client_options) as created:
        yield created


def test_one_section_serves_every_function_with_json_arguments(client, cli):
    functions = {function.name: function for function in client.functions()}
    assert functions["add"].description == "Adds two numbers." and not functions["add"].idempotent
    assert functions["billing.get-loop"].idempotent
    assert client.call_task("add", 1, 2) == client.call_task("add", 1, right=2) == 3
    task = client.submit_task("add", left=["é"], right=[None])
    assert task.result() == client.attach_task(task.handle).result() == ["é", None]
    for input_text, expected in ('{"left": 1, "right": 2}', 3), ("[1, 2]", 3), ("7", 7):
        assert json.loads(cli("call", "add", input_text)) == expected
    assert client.call("shout", "a") == b"A"
    assert client.call_task("billing.get-loop") == client.call_task("billing.get-loop")
    with pytest.raises(TypeError, match="JSON"):
        client.submit_task("add", {1})
    with pytest.raises(farpool.Error, match="not JSON"):
        client.attach_task(client.submit("echo", "text").handle).result()


def test_a_key_identifies_a_call_whatever_the_order_of_its_keywords(client):
    keyed = client.with_options(key="invoice-1")
    assert (keyed.submit_task("add", left=1, right=2).handle
            == keyed.submit_task("add", right=2, left=1).handle)


def test_the_current_task_has_the_handle_attempt_and_owner(server):
    token = server.create_token("web", "caller").env["FARPOOL_TOKEN"]
    with farpool.Client(server.url, token=token) as client:
        task = client.with_options(retries=3).submit_task("succeed_on_attempt", 2)
        assert task.result() == {"handle": task.handle, "attempt": 2, "owner": "web"}
        assert client.call_task("succeed_on_attempt", 1) == {
            "handle": "", "attempt": 1, "owner": "web"}
    assert farpool.get_current_task() is None


def test_permanent_failures_skip_the_remaining_retries(client):
    for name, input_text, message in [("decline", "", "PermanentError: card declined"),
                                      ("add", "{", "not valid JSON"), ("add", '{"*": 1}', "array"),
                                      ("add", "[" * 100_000, "too deep"),
                                      ("return_set", "", "cannot be encoded as JSON")]:
        result = client.submit(name, input_text, retries=5).exception().result
        assert (result.state, result.attempts) == ("failed", 1) and message in result.message


@pytest.mark.parametrize("source, message", [
    ("import missing_dependency", "cannot import tasks: ModuleNotFoundError"),
    ("", "tasks has no @farpool.task"),
    ("import farpool\n@farpool.task\ndef echo(): pass", "'echo'"),
    ("import farpool\nfarpool.task(name='a b')(lambda: 0)", "'a b'")])
def test_an_invalid_module_stops_the_server_with_the_cause(make_server, source, message):
    server = make_server(config="[python tasks]\n", start=False)
    (server.directory / "tasks.py").write_text(source)
    finished = subprocess.run(server.get_argv(), env=server.env, capture_output=True, text=True,
                              timeout=TIMEOUT)
    assert finished.returncode != 0
    assert "[python tasks]" in finished.stderr and message in finished.stderr


def test_async_client_runs_tasks_and_queries(client_options):
    async def main():
        async with farpool.AsyncClient(**client_options) as client:
            tasks = await asyncio.gather(*(client.submit_task("add", n, 1) for n in range(50)))
            assert await asyncio.gather(*tasks) == list(range(1, 51))
            assert await (await client.attach_task(tasks[0].handle)) == 1
            assert await client.call_task("add", 2, 3) == 5
            task = await client.with_options(label="mine").submit(["echo", "text"])
            assert [chunk.output async for chunk in client.logs(task.handle, follow=True)] == [
                b"text\n"]
            assert await task == b"text\n" and task.outcome.exit_code == 0
            assert (await client.status(task.handle, timeout=TIMEOUT)).label == "mine"
            with pytest.raises(farpool.TaskFailed, match="declined"):
                await client.call_task("decline")
            with pytest.raises(farpool.NotFound):
                await client.submit("unknown")
        with pytest.raises(farpool.Rejected):
            await client.stats()
    asyncio.run(main())


def test_cancelling_a_wait_stops_only_an_invoked_task(client, client_options, latch):
    async def main():
        async with farpool.AsyncClient(**client_options) as async_client:
            submitted = await async_client.submit(latch.command)
            invoked = await async_client.invoke(latch.command)
            wrapped = client.submit(latch.command)
            for awaitable in submitted, invoked, asyncio.wrap_future(wrapped):
                with pytest.raises(TimeoutError):
                    await asyncio.wait_for(awaitable, 0.02)
            with pytest.raises(farpool.TaskFailed, match="cancelled"):
                await invoked
            delayed = await async_client.submit("echo", delay=999)
            assert await delayed.cancel() and delayed.outcome.state == "cancelled"
            latch.release()
            assert await submitted == await asyncio.wrap_future(wrapped) == b""
    asyncio.run(main())


def test_the_event_loop_runs_while_the_server_is_stopped(client, client_options, server):
    async def main():
        async with farpool.AsyncClient(**client_options) as async_client:
            blocking_task = client.submit("echo", delay=999)
            async_task = await async_client.submit("echo", delay=999)
            server.process.send_signal(signal.SIGSTOP)
            status_path = Path(f"/proc/{server.process.pid}/status")
            wait_until(lambda: "State:\tT" in status_path.read_text())
            assert not blocking_task.cancel()
            # More than the socket's buffers hold, so that sending blocks.
            operations = [async_client.submit("echo", bytes(4 << 20)) for _ in range(8)]
            operations += async_client.stats(), async_task.cancel()
            pending = list(map(asyncio.ensure_future, operations))
            assert not (await asyncio.wait(pending, timeout=0.1))[0]
            server.process.send_signal(signal.SIGCONT)
            assert all(await asyncio.gather(*pending))
            wait_until(blocking_task.cancelled)
    asyncio.run(main())
