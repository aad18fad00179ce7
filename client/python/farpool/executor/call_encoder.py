"""Pickles calls, and pairs each with the snapshot version that it needs."""

import sys
import weakref
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from .snapshot import GlobalName, Snapshot, Version
from .value_pickler import ValuePickler, convert_chunk

_MIN_SHARED_CHUNK_SIZE = 16 << 10
_SAMPLE_SIZE = 256


class _SharedChunk:
    __slots__ = "data", "__weakref__"

    def __init__(self, data: bytes) -> None:
        self.data = data


# A call's pickle. A large one is a list of chunks, which queued calls share if they are equal, so
# that an argument of many calls is in memory once.
PickledCall = bytes | list[_SharedChunk]


def join_request(header: bytes, call: PickledCall) -> bytes:
    if isinstance(call, bytes):
        return header + call
    return b"".join([header, *(chunk.data for chunk in call)])


class CallEncoder:
    """Thread-safe."""

    def __init__(self, is_local: bool, initializer: Callable[..., object] | None,
                 initargs: tuple[Any, ...], session_settings: object) -> None:
        session = initializer, tuple(initargs), session_settings
        encoder: CallEncoder = weakref.proxy(self)
        self._snapshot = Snapshot(is_local, initializer, lambda: encoder._pickle_session(session))
        self._idle_picklers: list[tuple[ValuePickler, list[Any]]] = []
        self._shared_chunks: weakref.WeakValueDictionary[object, _SharedChunk]
        self._shared_chunks = weakref.WeakValueDictionary()
        self._module_count = 0

    def encode_call(self, call: object) -> tuple[Version, PickledCall]:
        """`call` is (function, args, kwargs). Raises what pickling raises."""
        if self._module_count != len(sys.modules):
            self._snapshot.update_modules()
            self._module_count = len(sys.modules)
        try:
            pickler, chunks = idle_pickler = self._idle_picklers.pop()
        except IndexError:
            pickler, chunks = idle_pickler = self._create_pickler()
        pickler.dump(call)
        version = self._snapshot.get_version(pickler.used_globals)
        if len(chunks) > 1 or len(chunks[0]) >= _MIN_SHARED_CHUNK_SIZE:
            return version, [self._share_chunk(chunk) for chunk in chunks]
        pickled = chunks.pop()
        pickler.reset()
        self._idle_picklers.append(idle_pickler)
        return version, pickled

    def _create_pickler(self) -> tuple[ValuePickler, list[Any]]:
        chunks: list[Any] = []
        file = SimpleNamespace(write=chunks.append)
        return ValuePickler(file, self._snapshot.value_modules), chunks

    def _pickle_session(self, session: object) -> tuple[bytes, set[GlobalName]]:
        pickler, chunks = self._create_pickler()
        pickler.dump(session)
        return b"".join(map(convert_chunk, chunks)), pickler.used_globals

    def _share_chunk(self, chunk: Any) -> _SharedChunk:
        data = convert_chunk(chunk)
        key = len(data), data[::len(data) // _SAMPLE_SIZE + 1]
        shared = self._shared_chunks.get(key)
        if shared is None or shared.data != data:
            shared = self._shared_chunks[key] = _SharedChunk(data)
        return shared
