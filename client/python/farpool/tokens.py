"""Conversions between Python values and a token's role and quotas."""

from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from typing import Any

from .arguments import Duration, convert_duration
from .records import TokenInfo

Quota = str | int | Duration | Iterable[str] | None

_ROLES = ("", "viewer", "caller", "admin")  # indexed by fp_role


def encode_role(role: str) -> int:
    if role not in _ROLES[1:]:
        raise ValueError(f"role is {role!r}, not 'viewer', 'caller' or 'admin'")
    return _ROLES.index(role)


def _encode_quota(name: str, value: Any) -> str:
    if isinstance(value, str):
        return value
    if name in ("pools", "functions"):
        return "*" if value is None else ",".join(value)
    if name == "expires":
        return "never" if value is None else f"{convert_duration(value):.3f}s"
    return "unlimited" if value is None else str(value)


def encode_quotas(quotas: Mapping[str, Quota]) -> tuple[bytes, ...]:
    """Returns alternating names and values."""
    return tuple(word.encode() for name, value in quotas.items()
                 for word in (name.replace("_", "-"), _encode_quota(name, value)))


def create_token_info(row: tuple[Any, ...]) -> TokenInfo:
    server, name, role, pools, functions, *limits, expires_us, running, queued, store_bytes = row
    return TokenInfo._make((
        server, name, _ROLES[role] if role < len(_ROLES) else str(role),
        tuple(pools.split(",")) if pools else None,
        tuple(functions.split(",")) if functions else None, *limits,
        None if expires_us is None else datetime.fromtimestamp(expires_us / 1e6, UTC),
        running, queued, store_bytes))
