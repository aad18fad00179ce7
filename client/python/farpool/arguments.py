"""Validates the arguments of the public API and converts them for the extension module."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Any

from . import _native
from .errors import Invalid

Argument = str | bytes | os.PathLike[str]
Target = str | Sequence[Argument]
Input = bytes | bytearray | memoryview | str
Duration = float | timedelta
Path = str | os.PathLike[str]

_DURATION_OPTIONS = ("timeout", "delay", "fixed_rate", "fixed_delay")
# The library reads 0 in these as "not set", so an explicit 0 would silently lose its meaning.
_PERIOD_OPTIONS = ("fixed_rate", "fixed_delay")
_SUBMIT_OPTIONS = frozenset({"key", *_PERIOD_OPTIONS, "continue_on_failure", "skip_missed"})
_TASK_OPTIONS = _SUBMIT_OPTIONS | {"pool", "timeout", "priority", "retries", "after", "env", "cwd",
                                   "label", "delay", "wait_for_room", "memory", "sandbox"}
_SANDBOX_VALUES = {"standard": 1, "strict": 2}  # fp_sandbox
_MAX_CACHED_TEMPLATES = 256

_templates: dict[object, _native.Template] = {}


def convert_duration(duration: Duration | None) -> float | None:
    return duration.total_seconds() if isinstance(duration, timedelta) else duration


def reject_empty(**arguments: object) -> None:
    """The library reads an empty string as "not set", which selects a default or everything."""
    for name, value in arguments.items():
        if isinstance(value, (str, bytes)) and not value:
            raise Invalid(f"{name} must not be empty; pass None to leave it unset")


def encode_input(input: Input) -> bytes:
    if isinstance(input, str):
        return input.encode()
    try:
        return memoryview(input).tobytes()
    except TypeError:
        raise TypeError(f"input must be str or bytes-like, not {type(input).__name__}") from None


def encode_pool_settings(settings: Mapping[str, str | Duration]) -> tuple[bytes, ...]:
    """Returns alternating names and values."""
    words: list[str] = []
    for name, value in settings.items():
        if name == "keep_alive" and not isinstance(value, str):
            value = f"{convert_duration(value):.3f}s"
        words += name.replace("_", "-"), str(value).lower()
    return tuple(word.encode() for word in words)


def get_template(target: Target, durable: bool, options: Mapping[str, Any]) -> _native.Template:
    """Returns the template for `target` and `options`, from a cache if they are hashable."""
    try:
        return _templates[key := (target, durable, *options.items())]
    except TypeError:
        return _create_template(target, durable, options)
    except KeyError:
        pass
    if len(_templates) >= _MAX_CACHED_TEMPLATES:
        _templates.clear()
    template = _templates[key] = _create_template(target, durable, options)
    return template


def _create_template(target: Target, durable: bool, options: Mapping[str, Any]) -> _native.Template:
    for name, value in options.items():
        if name not in _TASK_OPTIONS:
            raise TypeError(f"unexpected keyword argument {name!r}")
        if name in _SUBMIT_OPTIONS and not durable and value is not None and value is not False:
            raise Invalid(f"{name} requires submit(); an invoked task is not stored")
    fields = {name: value for name, value in options.items() if value is not None}
    reject_empty(**{name: fields.get(name) for name in ("pool", "key", "cwd", "after")})
    for name in fields.keys() & _DURATION_OPTIONS:
        fields[name] = convert_duration(fields[name])
        if name in _PERIOD_OPTIONS and fields[name] == 0:
            raise Invalid(f"{name} must be greater than 0")
    if not (isinstance(memory := fields.get("memory", 1), int) and 0 < memory < 2**63):
        raise Invalid(f"memory must be a positive number of bytes, not {memory!r}")
    if "sandbox" in fields:
        if fields["sandbox"] not in _SANDBOX_VALUES:
            raise Invalid(f"sandbox must be 'standard' or 'strict', not {fields['sandbox']!r}")
        fields["sandbox"] = _SANDBOX_VALUES[fields["sandbox"]]
    if isinstance(target, str):
        fields["function"] = target
    else:
        fields["argv"] = tuple(map(os.fsencode, target))
    if "after" in fields:
        after = fields["after"]
        fields["after"] = tuple(map(os.fsencode, [after] if isinstance(after, str) else after))
    if "env" in fields:
        fields["env"] = tuple(_encode_variable(*item) for item in fields["env"].items())
    if "cwd" in fields:
        fields["cwd"] = os.fsencode(fields["cwd"])
    return _native.create_template(durable=durable, **fields)


def _encode_variable(name: str | bytes, value: object) -> bytes:
    if b"=" in os.fsencode(name):
        raise Invalid(f"the name of the environment variable {name!r} contains '='")
    if isinstance(value, (int, float)):
        value = str(value)
    if not isinstance(value, (str, bytes, os.PathLike)):
        raise TypeError(f"env[{name!r}] must be str, bytes, a path or a number, "
                        f"not {type(value).__name__}")
    return os.fsencode(name) + b"=" + os.fsencode(value)
