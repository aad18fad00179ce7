"""The JSON encoding of a `@farpool.task` function's arguments and result.

An object holds keyword arguments and an array positional ones. A call with both is an object whose
"*" member is the array. Any other value is the only argument, and an empty input has none.
"""

import json
from collections.abc import Mapping, Sequence
from typing import Any

_POSITIONAL_MEMBER = "*"


def encode_value(value: object) -> bytes:
    """Raises TypeError or ValueError for a value that JSON cannot represent."""
    return json.dumps(value, allow_nan=False, separators=(",", ":")).encode()


def encode_arguments(args: Sequence[object], kwargs: Mapping[str, object]) -> bytes:
    if _POSITIONAL_MEMBER in kwargs:
        raise TypeError(f"{_POSITIONAL_MEMBER!r} is not a valid keyword argument")
    # Sorted, so that the order of keywords does not change the task that a key identifies.
    members: dict[str, Any] = dict(sorted(kwargs.items()))
    if not members:
        return encode_value(args)
    return encode_value({_POSITIONAL_MEMBER: args, **members} if args else members)


def decode_arguments(input: bytes) -> tuple[list[Any], dict[str, Any]]:
    """Raises ValueError if `input` is malformed."""
    try:
        value = json.loads(input) if input.strip() else []
    except RecursionError:
        raise ValueError("the nesting is too deep") from None
    if not isinstance(value, dict):
        return value if isinstance(value, list) else [value], {}
    args = value.pop(_POSITIONAL_MEMBER, [])
    if not isinstance(args, list):
        raise ValueError(f'the member "{_POSITIONAL_MEMBER}" must be an array')
    return args, value
