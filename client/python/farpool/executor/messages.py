"""The messages between an Executor and its workers.

A request is SIGNATURE, a snapshot version, the size of an update, the update and the pickled call.
The update is empty unless a worker has replied MISSING. Version 0 ends the worker.

A reply is its kind, the sizes of the next two fields, the call's stdout and a pickle.
"""

import pickle
import struct
import sys
from typing import NamedTuple

PYTHON_VERSION = "%s %d.%d" % (sys.implementation.name, *sys.version_info[:2])
SIGNATURE_PREFIX = b"farpool.Executor/2 "
SIGNATURE = b"%b%b\n" % (SIGNATURE_PREFIX, PYTHON_VERSION.encode())
PICKLE_PROTOCOL = 5
CLOSE_VERSION = 0

RETURNED = b"R"  # The pickle is the return value.
RAISED = b"E"  # The pickle is the traceback and the pickled exception.
INITIALIZER_RAISED = b"I"  # The same, from the initializer.
MISSING = b"M"  # The call did not run. The pickle is the set of part ids that the worker has.

REQUEST_HEADER = struct.Struct("<QQ")
REPLY_HEADER = struct.Struct("<cQQ")


class Key(NamedTuple):
    """What a worker does with a snapshot entry's value: `action` is a SnapshotLoader method."""

    action: str
    module: str = ""
    path: tuple[str, ...] = ()


class Interpreter(NamedTuple):
    """Settings that only a new process can take."""

    flags: tuple[str, ...]
    hash_seed: str | None


class Update(NamedTuple):
    """A snapshot version. `parts` maps an id to its dependencies and, if needed, its pickle."""

    interpreter: Interpreter
    entries: list[tuple[Key, int]]
    parts: dict[int, tuple[tuple[int, ...], bytes | None]]


def pack_request_header(version: int, update_size: int = 0) -> bytes:
    return SIGNATURE + REQUEST_HEADER.pack(version, update_size)


def unpack_request(request: bytes) -> tuple[int, Update | None, memoryview]:
    """Returns the version, the update and the call of a request that starts with SIGNATURE."""
    version, update_size = REQUEST_HEADER.unpack_from(request, len(SIGNATURE))
    body = memoryview(request)[len(SIGNATURE) + REQUEST_HEADER.size:]
    return version, pickle.loads(body[:update_size]) if update_size else None, body[update_size:]


def pack_reply(kind: bytes, stdout: bytes = b"", body: bytes = b"") -> bytes:
    return b"".join((REPLY_HEADER.pack(kind, len(stdout), len(body)), stdout, body))


def unpack_reply(reply: bytes) -> tuple[bytes, bytes, memoryview] | None:
    """Returns None if the worker died or exceeded the server's limit while it was replying."""
    if len(reply) < REPLY_HEADER.size:
        return None
    kind, stdout_size, body_size = REPLY_HEADER.unpack_from(reply)
    body_offset = REPLY_HEADER.size + stdout_size
    if len(reply) != body_offset + body_size:
        return None
    return kind, reply[REPLY_HEADER.size:body_offset], memoryview(reply)[body_offset:]
