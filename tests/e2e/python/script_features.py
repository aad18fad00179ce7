"""Fragments of scripts, for comparing farpool.Executor with ProcessPoolExecutor.

Each fragment defines `check$()`, whose result is printed. `$` becomes a suffix that makes the
fragment's names unique, so that any fragments can share a script.
"""

FEATURES = {
    "imported_bound_method": """
        import random
        from random import randint
        def check$():
            random.seed(1)
            return randint(0, 999), randint.__self__ is random.random.__self__
    """,
    "imported_objects": """
        import dataclasses, os, sys
        from os import environ
        from sys import modules as loaded$
        MISSING$ = [dataclasses.MISSING]
        def check$(stream=sys.stdout):
            return (environ is os.environ, loaded$ is sys.modules, stream is sys.stdout,
                    MISSING$[0] is dataclasses.MISSING)
    """,
    "sentinel_identity": """
        UNSET$ = object()
        def first$(value=UNSET$): return value is UNSET$
        def second$(*, value=UNSET$): return value is UNSET$
        def check$(): return first$(), second$()
    """,
    "aliased_container": """
        TABLE$ = {}
        ALIAS$ = [TABLE$]
        class Catalog$:
            prices = TABLE$
        def check$():
            TABLE$["tea"] = 3
            return Catalog$.prices, ALIAS$
    """,
    "shared_closure_cell": """
        def make_counter$():
            count = 0
            def reset(value):
                nonlocal count
                count = value
            return reset, lambda: count
        reset$, read$ = make_counter$()
        def check$():
            reset$(7)
            return read$()
    """,
    "exception_hierarchy": """
        class AppError$(Exception): pass
        class ParseError$(AppError$):
            def __init__(self, line):
                super().__init__(line)
                self.line = line
        def check$():
            try:
                raise ParseError$(3)
            except AppError$ as error:
                return error, error.line, type(error).__qualname__
    """,
    "dataclasses": """
        import dataclasses, typing
        @dataclasses.dataclass(frozen=True, order=True)
        class Base$:
            x: int
            limit: typing.ClassVar[int] = 4
        @dataclasses.dataclass(frozen=True, slots=True)
        class Point$(Base$):
            tags: tuple = dataclasses.field(default_factory=tuple, metadata={"unit": "m"})
        KNOWN$ = {Point$(1): "one"}
        def check$():
            return (Point$(1), KNOWN$[Point$(1)], dataclasses.asdict(Point$(2)),
                    dataclasses.replace(Base$(1), x=5),
                    dataclasses.fields(Point$)[1].metadata["unit"])
    """,
    "enums": """
        import datetime, enum
        class Mode$(enum.Enum):
            FAST = 1
            SLOW = 2
            DEFAULT = 1
            @classmethod
            def _missing_(cls, value): return cls.SLOW
        class Access$(enum.IntFlag):
            NONE = 0
            READ = enum.auto()
            WRITE = enum.auto()
        class Paper$(enum.Enum):
            A4 = (210, 297)
            def __init__(self, width, height): self.width = width
        class Color$(enum.StrEnum):
            RED = enum.auto()
        class Day$(datetime.date, enum.Enum):
            EPOCH = 1970, 1, 1
        LABELS$ = {Mode$.FAST: "f", Access$.READ | Access$.WRITE: "rw"}
        def check$():
            return (list(Mode$), Mode$["DEFAULT"], Mode$(9), Access$(3), ~Access$.READ,
                    Access$.NONE, Paper$.A4.width, Color$("red").upper(), LABELS$[Mode$(1)],
                    LABELS$[3], Day$.EPOCH.year)
    """,
    "init_subclass_registry": """
        REGISTRY$ = []
        class Plugin$:
            def __init_subclass__(cls, *, key):
                REGISTRY$.append((key, cls))
        class Csv$(Plugin$, key="csv"): pass
        class Json$(Plugin$, key="json"): pass
        def check$():
            return [(key, cls.__name__) for key, cls in REGISTRY$], len(Plugin$.__subclasses__())
    """,
    "metaclass": """
        class Meta$(type):
            count = 0
            def __new__(metaclass, name, bases, namespace, prefix=""):
                Meta$.count += 1
                namespace["label"] = prefix + str(Meta$.count)
                return super().__new__(metaclass, name, bases, namespace)
            def __len__(cls): return 3
        class First$(metaclass=Meta$, prefix="a"): pass
        class Second$(First$): pass
        def check$(): return First$.label, Second$.label, Meta$.count, len(Second$)
    """,
    "abstract_classes": """
        import abc, collections.abc
        class Shape$(abc.ABC):
            @abc.abstractmethod
            def get_area(self): ...
        class Square$(Shape$):
            def get_area(self): return 4
        class Virtual$: pass
        Shape$.register(Virtual$)
        collections.abc.Sequence.register(Virtual$)
        def check$():
            try:
                Shape$()
            except TypeError:
                return Square$().get_area(), isinstance(Virtual$(), Shape$), isinstance(
                    Virtual$(), collections.abc.Sequence)
    """,
    "descriptors_and_super": """
        import functools
        class Field$:
            def __set_name__(self, owner, name): self.name = name
            def __get__(self, instance, owner): return self.name
        class Parent$:
            __slots__ = ("__value", "__dict__")
            title = Field$()
            def __init__(self): self.__value = 1
            @property
            def value(self): return self.__value
            @functools.cached_property
            def cached(self): return 2
            @staticmethod
            def create(): return Child$()
        class Child$(Parent$):
            class Inner: pass
            @property
            def value(self): return super().value + 10
        def check$():
            child = Parent$.create()
            return child.value, child.title, child.cached, Child$.Inner.__qualname__
    """,
    "instances_in_class_attribute": """
        class Key$:
            known = set()
            def __init__(self, name): self.name = name
            def __hash__(self): return len(self.name)
            def __eq__(self, other): return self.name == other.name
        Key$.known.add(Key$("a"))
        def check$(): return Key$("a") in Key$.known
    """,
    "typing_constructs": """
        import collections, typing
        T$ = typing.TypeVar("T$", bound=int)
        UserId$ = typing.NewType("UserId$", int)
        Pair$ = collections.namedtuple("Pair$", "a b", defaults=[0])
        class Size$(typing.NamedTuple):
            width: int
            def get_area(self): return self.width ** 2
        class Box$(typing.Generic[T$]):
            item: "Size$"
        class Row$(typing.TypedDict, total=False):
            name: str
        @typing.runtime_checkable
        class Sized$(typing.Protocol):
            def get_area(self): ...
        def check$():
            return (Pair$(1), Size$(3).get_area(), Box$.__parameters__[0] is T$, UserId$(4),
                    Row$(name="a"), isinstance(Size$(1), Sized$), isinstance(1, Sized$),
                    typing.get_type_hints(Box$)["item"] is Size$, type(Box$[int]()) is Box$)
    """,
    "functools_wrappers": """
        import contextlib, functools
        @functools.lru_cache(maxsize=None)
        def fibonacci$(n): return n if n < 2 else fibonacci$(n - 1) + fibonacci$(n - 2)
        @functools.singledispatch
        def describe$(value): return "other"
        @describe$.register
        def describe_integer$(value: int): return "integer"
        @contextlib.contextmanager
        def open_scope$(): yield SCALE$
        SCALE$ = 3
        double$ = functools.partial(pow, exp=2)
        def check$():
            with open_scope$() as scale:
                return fibonacci$(40), describe$(1), describe$(""), scale, double$(5)
    """,
    "decorator_registry": """
        HANDLERS$ = {}
        def register$(function):
            HANDLERS$[function.__name__[:3]] = function
            return function
        OFFSET$ = 5
        @register$
        def add$(value): return value + OFFSET$
        def check$(): return HANDLERS$["add"](1), HANDLERS$["add"] is add$
    """,
    "unnamed_definitions": """
        class Rule$: pass
        class SizeRule$(Rule$):
            def get_limit(self): return LIMIT$
        LIMIT$ = 9
        def check$(): return [cls().get_limit() for cls in Rule$.__subclasses__()]
    """,
    "dynamic_global_lookup": """
        RATE_EU$, RATE_US$ = 20, 7
        def check$():
            return globals()["RATE_" + "eu".upper() + "$"], eval("RATE_US$ + 1")
    """,
    "process_local_objects": """
        import contextvars, logging, queue, re, struct, threading
        LOCK$, LOCAL$, QUEUE$ = threading.Lock(), threading.local(), queue.Queue()
        REQUEST$ = contextvars.ContextVar("request", default=3)
        HEADER$, WORD$, LOG$ = struct.Struct("<H"), re.compile("a+"), logging.getLogger("app")
        def check$():
            with LOCK$:
                QUEUE$.put(1)
                return (QUEUE$.get(), REQUEST$.get(), HEADER$.pack(1), WORD$.match("aab")[0],
                        LOG$ is logging.getLogger("app"), hasattr(LOCAL$, "x"))
    """,
    "unused_unpicklable_global": """
        import sqlite3
        DATABASE$ = sqlite3.connect(":memory:")
        def save$(): DATABASE$.commit()
        def check$(is_verbose=False): return save$() if is_verbose else "not saved"
    """,
    "named_singleton": """
        class Nothing$:
            def __reduce__(self): return "NOTHING$"
            def __repr__(self): return "nothing"
        NOTHING$ = Nothing$()
        def check$(): return NOTHING$
    """,
    "library_metaclass": """
        import ctypes, string
        WIDTH$ = 2
        class Header$(ctypes.Structure):
            _fields_ = [("size", ctypes.c_uint16 * WIDTH$)]
            def get_total(self): return sum(self.size)
        class Percent$(string.Template):
            delimiter = "%"
        def check$():
            return (ctypes.sizeof(Header$), Header$((1, 2)).get_total(),
                    Percent$("%a").substitute(a=1))
    """,
    "process_settings": """
        import decimal, os, sys, warnings
        decimal.getcontext().prec = 6
        os.environ["MODE$"] = "set"
        sys.setrecursionlimit(3456)
        warnings.filterwarnings("error", "checked$")
        def check$():
            try:
                warnings.warn("checked$")
            except UserWarning:
                return decimal.Decimal(1) / 3, os.environ["MODE$"], sys.getrecursionlimit()
    """,
    "library_settings": """
        import csv, mimetypes, socket, string
        csv.register_dialect("pipes$", delimiter="|")
        socket.setdefaulttimeout(12)
        string.marker$ = ["set"]
        def configure$(): mimetypes.suffix_map[".own"] = ".txt"
        configure$()
        def check$():
            return (list(csv.reader(["a|b"], "pipes$")), socket.getdefaulttimeout(), string.marker$,
                    mimetypes.suffix_map[".own"])
    """,
    "logging_level": """
        import logging
        logging.getLogger("component$").setLevel(logging.DEBUG)
        def check$(): return logging.getLogger("component$").getEffectiveLevel()
    """,
    "submodule_import": """
        import xml.etree.ElementTree
        def check$(): return xml.etree.ElementTree.fromstring("<a/>").tag
    """,
    "generators_and_coroutines": """
        import asyncio
        STEP$ = 2
        def generate$():
            yield from (n * STEP$ for n in range(3))
        async def collect$(): return list(generate$())
        def check$(): return asyncio.run(collect$())
    """,
    "cyclic_data": """
        class Node$:
            def __setstate__(self, state): vars(self).update(state, version=VERSION$[0])
        ROOT$ = Node$()
        ROOT$.children = [ROOT$]
        VERSION$ = [1]
        def check$(): return ROOT$.children[0] is ROOT$
    """,
    "large_global": """
        TABLE$ = list(range(200_000))
        def look_up$(index): return TABLE$[index]
        def check$(): return look_up$(-1)
    """,
}
