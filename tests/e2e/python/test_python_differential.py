"""Runs scripts on farpool.Executor and on ProcessPoolExecutor, and compares their output.

The output must equal that of the fork start method or, failing that, of spawn.
"""
import random
import sys
import textwrap

import pytest

from script_features import FEATURES

PRELUDE = """
import sys
def Pool(*args, **kwargs):
    if sys.argv[1] == "farpool":
        import farpool
        return farpool.Executor(*args, **kwargs)
    import concurrent.futures, multiprocessing
    context = multiprocessing.get_context(sys.argv[1])
    return concurrent.futures.ProcessPoolExecutor(*args, mp_context=context, **kwargs)
"""

# Ways to reach `check$` from the executor: extra definitions, and an expression for its result.
CALL_FORMS = [
    ("", "pool.submit(check$).result()"),
    ("def run$(_): return check$()", "list(pool.map(run$, range(3), chunksize=2))"),
    ("import functools", "pool.submit(functools.partial(check$)).result()"),
    ("def apply$(function): return function()", "pool.submit(apply$, check$).result()"),
    ("CHECKS$ = {'a': check$}\ndef dispatch$(key): return CHECKS$[key]()",
     "pool.submit(dispatch$, 'a').result()"),
    ("class Job$:\n    def run(self): return check$()", "pool.submit(Job$().run).result()"),
    ("import functools\n@functools.cache\ndef cached$(): return check$()",
     "pool.submit(cached$).result()"),
    ("def start$():\n    global RESULT$\n    RESULT$ = check$()\ndef report$(): return RESULT$",
     "(other := Pool(1, initializer=start$)).submit(report$).result(), other.shutdown()"),
]


def assert_same_output(make_script, text, modules=None, **variables):
    program = make_script(PRELUDE + textwrap.dedent(text), **(modules or {}))
    actual = program.run("farpool", **variables)
    assert actual[0]
    if actual != (forked := program.run("fork", **variables)):
        assert actual == program.run("spawn", **variables), forked


def compose_script(fragments):
    """`fragments` are (feature, call form, is_in_module). Returns a script and its modules."""
    definitions, calls, modules = [], [], {}
    for index, (feature, (form_definitions, expression), is_in_module) in enumerate(fragments):
        source = textwrap.dedent(FEATURES[feature]).replace("$", f"_{index}")
        if is_in_module:
            modules[f"module_{index}.py"] = source
            source = f"from module_{index} import check_{index}"
        definitions += source, form_definitions.replace("$", f"_{index}")
        calls.append(f"        print({feature!r}, {expression.replace('$', f'_{index}')})")
    return "\n".join([*definitions, "if __name__ == '__main__':", "    with Pool(2) as pool:",
                      *calls]), modules


@pytest.mark.parametrize("is_in_module", [False, True], ids=["main", "module"])
def test_each_feature(make_script, scale, is_in_module):
    names, group_size = list(FEATURES), scale(10, 1)
    for start in range(0, len(names), group_size):
        assert_same_output(make_script, *compose_script(
            [(name, CALL_FORMS[0], is_in_module) for name in names[start:start + group_size]]))


@pytest.mark.timeout(1800)
def test_generated_combinations(make_script, server, scale):
    for seed in range(scale(5, 300)):
        generator = random.Random(seed)
        text, modules = compose_script([
            (name, generator.choice(CALL_FORMS), generator.random() < 0.3)
            for name in generator.choices(list(FEATURES), k=generator.randint(2, 8))])
        print("seed", seed)
        assert_same_output(make_script, text, modules,
                           FARPOOL_SERVER=generator.choice([server.url, server.ipc_url]))


def test_results_and_exceptions_have_the_clients_classes(make_script):
    assert_same_output(make_script, """
    import dataclasses, enum
    class AppError(Exception): pass
    class ParseError(AppError): pass
    class Color(enum.Enum):
        RED = 1
    @dataclasses.dataclass
    class Base:
        x: int
    class Point(Base):
        class Inner: pass
    def parse(): raise ParseError("line 3")
    def fail_to_start(): raise ValueError("no database")
    if __name__ == "__main__":
        with Pool(1) as pool:
            try:
                pool.submit(parse).result()
            except ParseError as error:
                print(repr(error))
            print(pool.submit(Point, 1).result() == Point(1),
                  pool.submit(Color, 1).result() is Color.RED,
                  type(pool.submit(Point.Inner).result()) is Point.Inner)
        import os
        from concurrent.futures.process import BrokenProcessPool
        with Pool(1) as pool:
            print(pool._max_workers,
                  isinstance(pool.submit(os._exit, 3).exception(), BrokenProcessPool))
    """)


def test_initializer_state_belongs_to_its_executor(make_script):
    assert_same_output(make_script, """
    name = None
    cache = {}
    class Settings:
        level = None
    def start(value):
        global name, created_by_initializer
        name = created_by_initializer = cache["name"] = Settings.level = value
        cache["starts"] = cache.get("starts", 0) + 1
    def report(_):
        return name, created_by_initializer, cache["name"], cache["starts"], Settings.level
    if __name__ == "__main__":
        with Pool(2, initializer=start, initargs=["a"]) as a:
            with Pool(2, initializer=start, initargs=["b"]) as b:
                for name in "xyz":
                    print(set(a.map(report, range(20))), set(b.map(report, range(20))))
    """)


def test_changes_to_the_programs_own_modules(make_script):
    assert_same_output(make_script, """
    import registry, upper_codec, settings
    from settings import OPTIONS
    settings.LIMIT = 5
    settings.set_mode("fast")
    settings.Config.level = 3
    settings.config.is_verbose = True
    OPTIONS["depth"] = 2
    settings.flags.is_dry_run = True
    settings.MASK[0] = 1
    @registry.describe.register
    def _(value: int): return "integer"
    @registry.describe.register
    def _(value: str): return "text"
    @registry.register
    def reverse(text): return text[::-1]
    class Square(registry.Shape): pass
    def report():
        import late_import
        return ({name: codec("ab") for name, codec in registry.CODECS.items()}, settings.describe(),
                [cls.__name__ for cls in registry.Shape.types], OPTIONS is settings.OPTIONS,
                late_import.VALUE, settings.flags, settings.MASK, registry.describe(1))
    if __name__ == "__main__":
        with Pool(1) as pool:
            print(pool.submit(report).result())
            plugin = __import__("plug" + "in")
            print(pool.submit(plugin.get_name).result())
    """, {
        "registry.py": """
            print("imported")
            import functools
            CODECS = {}
            describe = functools.singledispatch(lambda value: "other")
            def register(function):
                CODECS[function.__name__] = function
                return function
            class Shape:
                types = []
                def __init_subclass__(cls): Shape.types.append(cls)
            class Circle(Shape): pass
        """,
        "upper_codec.py": "import registry; registry.register(str.upper)",
        "settings.py": """
            LIMIT, MODE, UNSET = 1, "slow", object()
            OPTIONS = {"default": UNSET}
            import types
            flags, MASK = types.SimpleNamespace(), bytearray(2)
            class Config:
                level = 0
            config = Config()
            def set_mode(mode):
                global MODE
                MODE = mode
            def describe(value=UNSET):
                return LIMIT, MODE, Config.level, vars(config), OPTIONS["depth"], (
                    value is UNSET is OPTIONS["default"])
        """,
        "late_import.py": "from namespace.part import VALUE",
        "namespace/part.py": "VALUE = 1000",
        "plugin.py": "def get_name(): return __name__"})


def test_a_local_namespace_portion_hides_no_installed_one(make_script):
    assert_same_output(make_script, """
    import google.local_tool
    def read():
        import google.protobuf
        return google.local_tool.VALUE
    if __name__ == "__main__":
        with Pool(1) as pool:
            print(pool.submit(read).result())
    """, {"google/local_tool.py": "VALUE = 1"})


def test_standard_streams_are_files(make_script):
    assert_same_output(make_script, """
    import io, logging, os, subprocess
    logging.basicConfig(level=logging.INFO, format="%(levelname)s:%(message)s")
    def write():
        logging.info("logged")
        os.write(sys.stdout.fileno(), b"descriptor\\n")
        subprocess.run(["echo", "child"], stdout=sys.stdout)
        sys.stdout = io.TextIOWrapper(sys.stdout.buffer, encoding="utf-8")
        print("rewrapped é", flush=True)
    if __name__ == "__main__":
        for _ in range(2):
            with Pool(1) as pool:
                pool.submit(write).result()
    """)


def test_interpreter_settings_and_inherited_variables(make_script):
    assert_same_output(make_script, """
    import os
    def report(): return hash("tea"), __debug__, os.environ["REGION"]
    if __name__ == "__main__":
        with Pool(1) as pool:
            print(pool.submit(report).result())
    """, PYTHONHASHSEED="42", PYTHONOPTIMIZE="1", REGION="eu")


def test_outstanding_calls_finish_before_atexit_and_in_a_child_process(make_script):
    assert_same_output(make_script, """
    import atexit, multiprocessing, time
    def start_call():
        global pool
        pool = Pool(1)
        future = pool.submit(time.sleep, 0.05)
        future.add_done_callback(lambda _: print("finished", flush=True))
        return future
    if __name__ == "__main__":
        if sys.argv[1] == "farpool":
            child = multiprocessing.get_context("fork").Process(target=start_call)
            child.start()
            child.join()
        else:
            print("finished", flush=True)
        future = start_call()
        atexit.register(lambda: print(future.done()))
    """)


def test_shutdown_waits_for_a_workers_threads(make_script):
    assert_same_output(make_script, """
    import threading
    def start_writer():
        threading.Timer(1.2, print, ["written"], {"flush": True}).start()
    if __name__ == "__main__":
        with Pool(1) as pool:
            pool.submit(start_writer)
        print("shut down")
    """)


def test_nested_executors_that_hold_every_thread(make_script, make_server):
    # The workers load the extension, so in a sanitizer build they need this interpreter.
    server = make_server("--threads", 2, "--python", sys.executable)
    assert_same_output(make_script, """
    import os
    def run_inner_map(count):
        options = {"server": os.environ["FARPOOL_SERVER"]} if sys.argv[1] == "farpool" else {}
        with Pool(2, **options) as pool:
            return sum(pool.map(abs, range(count)))
    if __name__ == "__main__":
        with Pool(2) as pool:
            print(list(pool.map(run_inner_map, [4, 4, 5, 6])))
    """, FARPOOL_SERVER=server.ipc_url)
