"""farpool.Client, and Python functions served as a warm worker."""
import concurrent.futures as futures
import signal
import subprocess
from datetime import timedelta

import pytest

import farpool
from harness import BUILD, ROOT, TIMEOUT, reserve_port, wait_until

PYTHON = "/usr/bin/python3"
WORKER_ENV = {"PYTHONPATH": str(BUILD / "share" / "farpool" / "python")}


@pytest.fixture
def client(client_options):
    with farpool.Client(**client_options) as created:
        yield created


def test_functions_receive_and_return_exact_bytes(client):
    for input_value, expected in [(b"", b""), (b"\0\xff", b"\0\xff"), ("é", "é".encode()),
                                  (bytearray(b"a"), b"a"), (bytes(2_000_000), bytes(2_000_000))]:
        assert client.call("echo", input_value) == expected
        assert client.submit("echo", input_value).result() == expected
    tasks = [client.invoke("sum", str(n)) for n in range(200)]
    assert not futures.wait(tasks, TIMEOUT).not_done
    assert [int(task.result()) for task in tasks] == [n * (n + 1) // 2 for n in range(200)]
    assert {"echo", "python"} <= {function.name for function in client.functions()}


def test_commands_get_their_arguments_input_directory_and_environment(client, temp_directory):
    command = ["sh", "-c", 'cat; echo "$0 $NAME $PWD"', b"\xff;"]
    output = client.call(command, "in ", env={"NAME": "a=b"}, cwd=temp_directory)
    assert output == b"in \xff; a=b %b\n" % bytes(temp_directory)


def test_a_failure_reports_the_exit_code_and_output(client):
    task = client.submit(["sh", "-c", "echo out; echo why >&2; exit 3"])
    with pytest.raises(farpool.TaskFailed, match="why") as caught:
        task.result()
    result = caught.value.result
    assert (result.state, result.exit_code, result.output) == ("failed", 3, b"out\n")
    assert result == task.outcome and result.handle == task.handle
    assert result.submitted <= result.started <= result.finished


def test_a_handle_resolves_from_another_client_and_across_a_restart(server, client_options, client):
    with farpool.Client(**client_options) as first:
        handle = first.submit("echo", "later", delay=0.3, label="é", key="k").handle
    task = client.attach(handle)
    server.kill()
    server.start()
    assert task.result() == client.attach(handle).result() == b"later"
    assert client.submit("echo", "later", delay=0.3, label="é", key="k").handle == handle
    info = client.status(handle)
    assert (info.state, info.function, info.label) == ("succeeded", "echo", "é")
    assert [each.handle for each in client.tasks("succeeded")] == [handle]

    client.forget(handle)
    assert isinstance(client.attach(handle).exception(), farpool.Expired)
    with pytest.raises(farpool.NotFound):
        client.status(handle + "99")


def test_cancel_stops_a_running_task_and_its_dependents(client, latch):
    running = client.submit(latch.command)
    dependent = client.submit("echo", after=[running.handle], confirm=False)
    assert dependent.handle != running.handle
    wait_until(lambda: client.status(running.handle).state == "running")
    assert running.cancel() and running.cancelled()
    assert not futures.wait([running, dependent], TIMEOUT).not_done
    assert dependent.cancelled() and dependent.outcome.reason == "dependency_failed"

    finished = client.submit("echo")
    finished.result()
    assert not finished.cancel() and client.cancel(finished.handle) == "succeeded"


def test_logs_follow_a_running_command(client, latch):
    task = client.submit(["sh", "-c", 'echo first; "$@"; echo last >&2', "sh", *latch.command])
    chunks = client.logs(task.handle, follow=True)
    assert next(chunks).output == b"first\n" and not task.done()
    latch.release()
    assert b"".join(chunk.log for chunk in chunks) == b"last\n"


def test_pools_are_created_changed_and_shut_down(client, latch):
    client.create_pool("small", threads=1, queue=5, keep_alive=30)
    client.update_pool("small", queue=1)
    running = client.submit(latch.command, pool="small")
    wait_until(lambda: client.stats("small")[0].active == 1)
    queued = client.submit("echo", pool="small")
    with pytest.raises(farpool.Rejected):
        client.submit("echo", pool="small")
    [stats] = client.stats("small")
    assert (stats.max, stats.queue, stats.queued, stats.rejected) == (1, 1, 1, 1)
    assert client.shutdown("small", now=True) == [queued.handle]
    futures.wait([running, queued], TIMEOUT)
    assert running.cancelled() and queued.outcome.reason == "drained"


def test_invalid_requests_raise_errors_that_name_the_cause(client, server):
    for error, text, request in [
        (farpool.NotFound, "nothing", lambda: client.call("nothing")),
        (farpool.Invalid, "handle", lambda: client.status("?")),
        (farpool.Invalid, "", lambda: client.call([])),
        (ValueError, "null", lambda: client.call(["a\0b"])),
        (ValueError, "duration", lambda: client.call("echo", timeout=-1)),
        (ValueError, "retries", lambda: client.call("echo", retries=-1)),
        (ValueError, "'='", lambda: client.call(["true"], env={"A=B": ""})),
        (ValueError, "task state", lambda: client.tasks("done")),
        (TypeError, "bytes-like", lambda: client.call("sum", 100)),
        (TypeError, "timout", lambda: client.call("echo", timout=1)),
        (farpool.Denied, "token", lambda: farpool.Client(server.url)),
    ]:
        with pytest.raises(error, match=text):
            request()
    with reserve_port() as closed, pytest.raises(farpool.Unavailable):
        farpool.Client(f"127.0.0.1:{closed.getsockname()[1]}", token_file=server.token_file)


def test_errors_give_advice_for_python_and_not_for_the_command_line(client, temp_directory):
    client.create_pool("existing")
    for request in (lambda: client.call("unknown"), lambda: client.call("echo", pool="unknown"),
                    lambda: client.status("?"), lambda: client.create_pool("existing", threads=3),
                    lambda: client.call("echo", env={"A": "b"}),
                    lambda: farpool.Client(f"ipc://{temp_directory}/absent")):
        with pytest.raises(farpool.Error) as caught:
            request()
        assert "--" not in str(caught.value) and "`farpool " not in str(caught.value)


def test_empty_arguments_are_rejected_and_never_read_as_unset(client, client_options):
    for name, request in [
        ("pool", lambda: client.shutdown(pool="", now=True)),
        ("pool", lambda: client.stats("")),
        ("pool", lambda: client.tasks(pool="")),
        ("pool", lambda: client.call("echo", pool="")),
        ("pool", lambda: farpool.Executor(pool="", **client_options)),
        ("key", lambda: client.submit("echo", key="")),
        ("key", lambda: client.submit("echo", key=b"")),
        ("key", lambda: client.invoke("echo", key="k")),
        ("cwd", lambda: client.call(["pwd"], cwd="")),
        ("after", lambda: client.submit("echo", after="")),
        ("fixed_rate", lambda: client.submit("echo", fixed_rate=0)),
        ("server", lambda: farpool.Client("")),
        ("server", lambda: farpool.Client([])),
        ("token", lambda: farpool.Client(**client_options, token="")),
        ("token_file", lambda: farpool.Client(client_options["server"], token_file="")),
    ]:
        with pytest.raises(farpool.Invalid, match=f"^{name} "):
            request()
    assert client.tasks() == [] and client.call("echo", "running") == b"running"


def test_environment_values_keep_their_bytes(client, temp_directory):
    env = {"A": b"x\xff", b"B": temp_directory, "C": 3}
    assert client.call(["printenv", "A", "B", "C"], env=env).split() == [
        b"x\xff", bytes(temp_directory), b"3"]
    with pytest.raises(TypeError, match="NoneType"):
        client.call(["true"], env={"A": None})


def test_memory_and_sandbox_restrict_a_command(client, server):
    allocate = [PYTHON, "-c", "data = b'x' * (300 << 20); import time; time.sleep(999)"]
    assert client.submit(allocate, memory=50 << 20).exception().result.reason == "out_of_memory"
    read_token = ["cat", server.token_file]
    task = client.submit(read_token)
    assert task.result() and client.status(task.handle).peak_memory_bytes > 0
    assert isinstance(client.invoke(read_token, sandbox="standard").exception(), farpool.TaskFailed)
    for options in {"memory": 0}, {"memory": "1GiB"}, {"sandbox": "off"}:
        with pytest.raises(farpool.Invalid, match=next(iter(options))):
            client.call(["true"], **options)


def test_durations_accept_timedelta(client):
    task = client.submit("sleep", "60000", timeout=timedelta(milliseconds=20))
    assert task.exception().result.state == "timed_out"
    assert client.status(client.submit("echo", delay=timedelta(days=1)).handle).state == "scheduled"
    client.create_pool("timed", keep_alive=timedelta(minutes=1))


def test_a_periodic_task_can_continue_after_failures(client):
    task = client.submit(["false"], fixed_rate=0.005, continue_on_failure=True, skip_missed=True)
    wait_until(lambda: client.status(task.handle).failures >= 2)
    assert task.cancel()


def test_a_query_times_out_and_the_client_stays_usable(client, server):
    handle = client.submit("echo").handle
    server.process.send_signal(signal.SIGSTOP)
    wait_until(lambda: "State:\tT" in open(f"/proc/{server.process.pid}/status").read())
    for query in client.stats, client.tasks, client.functions, lambda timeout: client.status(
            handle, timeout=timeout), lambda timeout: next(client.logs(handle, timeout=timeout)):
        with pytest.raises(farpool.Timeout, match="0.05 s"):
            query(timeout=timedelta(milliseconds=50))
    server.process.send_signal(signal.SIGCONT)
    assert client.status(handle, timeout=TIMEOUT).handle == handle


def test_close_fails_pending_tasks(client, latch):
    task = client.invoke(latch.command)
    client.close()
    assert isinstance(task.exception(TIMEOUT), farpool.Error)
    with pytest.raises(farpool.Rejected):
        client.call("echo")


def test_the_example_worker_serves_its_functions(make_server):
    example = ROOT / "docs" / "examples" / "worker.py"
    server = make_server(env=WORKER_ENV, config="".join(
        f"[worker {name}]\nargv = {PYTHON} {example}\n" for name in ("words", "primes", "other")))
    with farpool.Client(server.ipc_url) as client:
        assert client.call("words", "to be or to") == b'{"to": 2, "be": 1, "or": 1}'
        task = client.submit("primes", "100")
        assert task.result() == b"25" and task.outcome.log == b"sieving up to 100\n"
        with pytest.raises(farpool.TaskFailed, match="(?s)ValueError.*Traceback"):
            client.call("primes", "many")
        with pytest.raises(farpool.TaskFailed, match="no function 'other'"):
            client.call("other")

    standalone = subprocess.run([PYTHON, example], env=WORKER_ENV, capture_output=True, text=True)
    assert standalone.returncode == 1 and "[worker]" in standalone.stderr


def test_a_served_function_reports_progress_and_must_return_bytes(make_server, temp_directory,
                                                                  latch):
    (temp_directory / "half.py").write_text(f"""
import farpool, subprocess
@farpool.function("half")
def half(_):
    farpool.progress(0.5)
    return subprocess.call({latch.command!r})
farpool.serve()
""")
    server = make_server(env=WORKER_ENV,
                         config=f"[worker half]\nargv = {PYTHON} {temp_directory}/half.py")
    with farpool.Client(server.ipc_url) as client:
        task = client.submit("half")
        wait_until(lambda: client.status(task.handle).progress == 0.5)
        latch.release()
        assert "returned int" in str(task.exception())
