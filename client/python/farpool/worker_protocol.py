"""The worker's side of the protocol on descriptor 3, which docs/functions.md specifies."""

import os
import stat
from collections.abc import Iterator
from typing import BinaryIO

DESCRIPTOR = 3


def is_started_by_server() -> bool:
    try:
        return stat.S_ISSOCK(os.fstat(DESCRIPTOR).st_mode)
    except OSError:
        return False


def open_stream() -> BinaryIO:
    """Returns the stream of the server's messages. Child processes do not inherit it."""
    os.set_inheritable(DESCRIPTOR, False)
    return open(DESCRIPTOR, "rb", buffering=1 << 16, closefd=False)


def read_messages(stream: BinaryIO) -> Iterator[tuple[bytes, bytes]]:
    """Yields (word, body) until the server closes the socket."""
    while header := stream.readline():
        word, size = header.split()
        yield word, stream.read(int(size))


def send_message(word: bytes, body: bytes = b"") -> None:
    message = b"%b %d\n%b" % (word, len(body), body)
    sent_size = os.write(DESCRIPTOR, message)
    while sent_size < len(message):
        sent_size += os.write(DESCRIPTOR, memoryview(message)[sent_size:])
