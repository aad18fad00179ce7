"""Whole programs, whose own functions, classes and modules have to reach the workers."""
import re
import signal

from harness import ROOT, TIMEOUT, is_alive, wait_until


def test_each_executor_sees_the_globals_at_its_first_submit(make_script):
    output, _ = make_script("""
    import farpool
    def read():
        return value
    for value in range(4):
        with farpool.Executor(1) as pool:
            print(pool.submit(read).result(), end="")
    """).run()
    assert output == "0123"


def test_a_call_sees_the_definitions_at_its_submit(make_script):
    make_script("""
    import farpool, time
    def get_scale(): return scale
    def work(_):
        time.sleep(0.002)
        return get_scale()
    def read_best(): return best
    def read_table(): return table
    def read_late(): return late
    scale, table, late = 2, [1], {}
    with farpool.Executor() as pool:
        before = pool.map(work, range(20))
        scale = 5
        after = pool.map(work, range(20))
        def get_scale(): return -scale
        redefined = pool.map(work, range(20))
        assert [set(before), set(after), set(redefined)] == [{2}, {5}, {-5}]
        pending = []
        for scale in range(200):
            pending.append(pool.submit(get_scale))
        assert [future.result() for future in pending] == list(range(0, -200, -1))
        del scale
        assert type(pool.submit(get_scale).exception()) is NameError

        assert pool.submit(read_table).result() == [1]
        table.append(2)
        best = table
        assert pool.submit(read_best).result() == [1, 2]
        late["key"] = 1
        assert pool.submit(read_late).result() == {"key": 1}
    """).run()


def test_workers_run_the_module_version_that_the_client_imported(make_script):
    make_script("""
    import farpool, importlib, pathlib, versioned
    def edit(version):
        pathlib.Path(versioned.__file__).write_text(f"def get_version(): return {version}")
    edit(22)
    with farpool.Executor(1) as pool:
        assert pool.submit(versioned.get_version).result() == 1
        for version in 333, 4444:
            edit(version)
            importlib.reload(versioned)
            assert pool.submit(versioned.get_version).result() == version
    """, **{"versioned.py": "def get_version(): return 1"}).run()


def test_using_a_global_that_cannot_be_transferred_names_it(make_script, temp_directory):
    (temp_directory / "site-packages").mkdir()
    (temp_directory / "site-packages" / "client_only.py").write_text("VALUE = 1")
    make_script("""
    import farpool, sqlite3, sys
    sys.path.append(sys.argv[1])
    import client_only
    database = sqlite3.connect(":memory:")
    def query(): return database.execute("select 1")
    def query_or_default():
        try:
            return query()
        except Exception:
            return "default"
    def pass_to_c(): return bytes.fromhex(database)
    def read_installed(): return client_only.VALUE
    with farpool.Executor() as pool:
        for function, words in [(query, "'database' initializer"), (query_or_default, "'database'"),
                                (pass_to_c, "'database'"), (read_installed, "client_only Install")]:
            error = pool.submit(function).exception()
            assert type(error) is farpool.TransferError, error
            assert all(word in str(error) for word in words.split()), error
        assert pool.submit(abs, -1).result() == 1
    """).run(temp_directory / "site-packages")


def test_a_program_without_a_main_guard_runs_once(make_script, temp_directory):
    program = """
    import farpool, sys
    with open(sys.argv[1], "a") as runs:
        runs.write("x")
    def square(n): return n * n
    with farpool.Executor() as pool:
        assert list(pool.map(square, range(4))) == [0, 1, 4, 9]
    """
    make_script(program).run(temp_directory / "runs")
    make_script("import job", **{"job.py": program}).run(temp_directory / "runs")
    assert (temp_directory / "runs").read_text() == "xx"


def test_local_classes_keep_their_identity_on_a_round_trip(make_script):
    make_script("""
    import dataclasses, enum, farpool
    from random import randint
    def main():
        class Color(enum.Enum):
            RED = 1
        @dataclasses.dataclass
        class Point:
            color: Color
        with farpool.Executor() as pool:
            for _ in range(3):
                assert pool.submit(lambda: Point(Color(1))).result() == Point(Color.RED)
            assert len(set(pool.map(lambda _: randint(0, 10**15), range(8)))) == 8
    main()
    """).run()


def test_queued_calls_share_a_large_argument(make_script):
    make_script("""
    import farpool, os, time, tracemalloc
    shared = {"bytes": os.urandom(1 << 20), "list": list(range(100_000))}
    with farpool.Executor(1) as pool:
        pool.submit(time.sleep, 999)
        tracemalloc.start()
        for index in range(50):
            pool.submit(max, index, shared, key=bool)
        assert tracemalloc.get_traced_memory()[0] < 2 << 20
        pool.kill_workers()
    """).run()


def test_workers_end_when_the_client_is_killed(make_script):
    process = make_script("""
    import farpool, os, time
    pool = farpool.Executor()
    print(pool.submit(os.getpid).result(), flush=True)
    time.sleep(999)
    """).start()
    worker_id = int(process.stdout.readline())
    process.kill()
    process.communicate()
    wait_until(lambda: not is_alive(worker_id), "the worker to exit")


def test_workers_do_not_import_from_the_servers_directory(make_script, server):
    (server.directory / "planted.py").write_text("")
    make_script("""
    import farpool
    error = farpool.Executor().submit(__import__, "planted").exception()
    assert type(error) is ModuleNotFoundError
    """).run()


def test_programs_with_a_module_of_the_same_name_do_not_mix(make_script):
    text = """
    import farpool, helper
    with farpool.Executor() as pool:
        print(set(pool.map(helper.read, range(20))))
    """
    for value in 1, 2:
        program = make_script(text, **{"helper.py": f"def read(_): return {value}"})
        assert program.run()[0] == f"{{{value}}}\n"


def test_a_lambda_sees_globals_as_they_are_when_it_is_submitted(make_script):
    output, _ = make_script("""
    import farpool
    with farpool.Executor() as pool:
        pending = []
        for n in range(4):
            pending.append(pool.submit(lambda: n))
        print([future.result() for future in pending])
    """).run()
    assert output == "[0, 1, 2, 3]\n"


def test_a_large_global_is_not_sent_with_every_call(make_script, server, make_proxy):
    proxy, sizes = make_proxy(server), []
    proxy.to_server = lambda data: sizes.append(len(data)) or data
    output, _ = make_script("""
    import farpool
    TABLE = bytes(200_000)
    def look_up(n):
        return TABLE[n] + 1
    with farpool.Executor() as pool:
        print(sum(pool.map(look_up, range(1000))))
    """).run(FARPOOL_SERVER=proxy.url)
    assert output == "1000\n" and sum(sizes) < 100 * 200_000


def test_max_tasks_per_child_replaces_the_process_and_initializer_errors_propagate(make_script):
    output, _ = make_script("""
    import concurrent.futures, farpool, os
    seen = []
    def count(_):
        seen.append(1)
        return len(seen), os.getpid()
    with farpool.Executor(max_tasks_per_child=2) as pool:
        counts, process_ids = zip(*pool.map(count, range(20)))
        print(max(counts), len(set(process_ids)) >= 10)
    with farpool.Executor(initializer=int, initargs=["x"]) as pool:
        assert isinstance(pool.submit(abs, 1).exception(), ValueError)
        assert isinstance(pool.submit(abs, 1).exception(), concurrent.futures.BrokenExecutor)
        print({type(pool.submit(abs, 1).exception()).__name__ for _ in range(3)})
    """).run()
    assert output == "2 True\n{'ValueError'}\n"


def test_calls_start_in_the_programs_directory_only_over_the_local_socket(make_script, server):
    program = make_script(
        "import farpool, os; print(farpool.Executor().submit(os.getcwd).result())")
    assert program.run(FARPOOL_SERVER=server.ipc_url)[0] == f"{program.path.parent}\n"
    assert program.run()[0] == f"{server.directory}\n"


def test_exit_waits_for_outstanding_calls(make_script):
    output, _ = make_script("""
    import farpool
    pool = farpool.Executor(1)
    for n in range(5):
        pool.submit(print, n)
    """).run()
    assert output == "0\n1\n2\n3\n4\n"


def test_ctrl_c_stops_the_remote_calls(make_script, temp_directory):
    process = make_script("""
    import farpool, os, signal, sys, time
    signal.signal(signal.SIGINT, signal.default_int_handler)
    def block_forever(path):
        os.symlink(str(os.getpid()), path)
        time.sleep(999)
    with farpool.Executor() as pool:
        pool.submit(block_forever, sys.argv[1]).result()
    """).start(temp_directory / "pid")
    wait_until((temp_directory / "pid").is_symlink, "the call to start")
    process.send_signal(signal.SIGINT)
    assert "KeyboardInterrupt" in process.communicate(timeout=TIMEOUT)[1]
    wait_until(lambda: not is_alive((temp_directory / "pid").readlink()), "the worker to be killed")


def test_use_after_a_fork_is_a_clear_error(make_script):
    output, _ = make_script("""
    import farpool, os
    client = farpool.Client()
    if os.fork() == 0:
        for use in client.stats, farpool.Client:
            try:
                use()
            except RuntimeError as error:
                print("after a fork" in str(error), flush=True)
        del use, client
        os._exit(0)
    print(os.wait()[1], client.call("echo", "parent"))
    """).run()
    assert output == "True\nTrue\n0 b'parent'\n"


def test_the_manuals_client_examples_run(make_script):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "python.md").read_text(), re.S)
    examples = [block for block in blocks if "assert" in block]
    assert len(examples) == 3
    for example in examples:
        make_script(example).run()
