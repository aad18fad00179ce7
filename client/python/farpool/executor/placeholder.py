"""Stands in for a global that could not be transferred, and fails the call that uses it."""

import sys
import traceback
from typing import Any, NoReturn

from ..errors import TransferError

_BINARY_OPERATORS = "add sub mul matmul truediv floordiv mod divmod pow lshift rshift and xor or"
_SPECIAL_METHODS = (
    *"""getattribute setattr delattr call repr str bytes format hash bool len iter next reversed
    contains getitem setitem delitem enter exit aenter aexit await aiter anext lt le eq ne gt ge
    neg pos abs invert int float complex index round fspath instancecheck subclasscheck""".split(),
    *(prefix + name for name in _BINARY_OPERATORS.split() for prefix in ("", "r")))

# The messages of the placeholders that the current call used. A call that catches the
# TransferError still fails, since its result may differ from a local one.
used_messages: list[str] = []


class Placeholder:
    def __init__(self, message: str) -> None:
        object.__setattr__(self, "message", message)


def _raise_transfer_error(placeholder: Placeholder, /, *args: Any, **kwargs: Any) -> NoReturn:
    used_messages.append(object.__getattribute__(placeholder, "message"))
    raise TransferError(used_messages[-1])


def _get_attribute(placeholder: Placeholder, name: str) -> Any:
    """Lets `isinstance` pass only in code that is not the program's, such as a scan of globals."""
    if name == "__class__" and sys._getframe(1).f_globals.get("__name__") != "__main__":
        return Placeholder
    _raise_transfer_error(placeholder)


for _name in _SPECIAL_METHODS:
    setattr(Placeholder, f"__{_name}__", _raise_transfer_error)
setattr(Placeholder, "__getattribute__", _get_attribute)


def record_rejected_placeholders(error: BaseException) -> None:
    """A function written in C rejects a placeholder with a TypeError, and calls none of its
    methods. Records those that the frame which raised `error` refers to."""
    if isinstance(error, TypeError):
        for frame, _ in list(traceback.walk_tb(error.__traceback__))[-1:]:
            used_messages.extend(
                object.__getattribute__(value, "message") for name in frame.f_code.co_names
                if type(value := frame.f_globals.get(name)) is Placeholder)


def describe_failure(name: str, cause: str) -> str:
    return (f"the global {name!r} is not available on the worker: {cause}. Create it in the "
            "executor's initializer or in the function, or pass its data as an argument")
