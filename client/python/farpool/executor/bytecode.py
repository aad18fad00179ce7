"""Finds the names that a code object uses. `dis` gives the same, about 30 times slower."""

import functools
import marshal
from opcode import EXTENDED_ARG, opmap
from types import CodeType
from typing import NamedTuple

_LOAD_GLOBAL, _LOAD_ATTR, _STORE_ATTR, _STORE_GLOBAL, _IMPORT_NAME, _CACHE, _COPY = (
    opmap[name] for name in ("LOAD_GLOBAL", "LOAD_ATTR", "STORE_ATTR", "STORE_GLOBAL",
                             "IMPORT_NAME", "CACHE", "COPY"))
_LOAD_NAME_OPCODES = {opmap[name] for name in ("LOAD_NAME", "DELETE_GLOBAL",
                                               "LOAD_FROM_DICT_OR_GLOBALS") if name in opmap}
# From Python 3.15, the low bits of IMPORT_NAME's argument are flags.
_IMPORT_SHIFT = compile("x; import y", "", "exec").co_code[1::2][
    compile("x; import y", "", "exec").co_code[::2].index(_IMPORT_NAME)].bit_length() - 1


class CodeNames(NamedTuple):
    """The names in a code object and the code nested in it."""

    loaded_globals: frozenset[str]
    stored_globals: frozenset[str]
    stored_attributes: frozenset[str]  # `b` and `c` of `a.b = 1; a.b.c += 1`, if `a` is a global
    all_names: frozenset[str]
    identifier_constants: frozenset[str]
    imports: tuple[str, ...]


def _get_cache_key(code: CodeType) -> tuple[CodeType, str, str]:
    """Code objects that differ only in these two attributes compare equal."""
    return code, code.co_filename, code.co_qualname


def serialize_code(code: CodeType) -> bytes:
    """Cached, since marshal's output depends on reference counts and snapshots compare bytes."""
    return _serialize_code(_get_cache_key(code))


@functools.lru_cache(4096)
def _serialize_code(key: tuple[CodeType, str, str]) -> bytes:
    return marshal.dumps(key[0])


@functools.lru_cache(4096)
def find_names(code: CodeType) -> CodeNames:
    loaded, stored, attributes = set(), set(), set()
    imports = []
    names, instructions = code.co_names, code.co_code
    extension, is_global_on_stack, has_copied_global = 0, False, False
    for opcode, argument in zip(instructions[::2], instructions[1::2]):
        if opcode == _CACHE:
            continue
        argument |= extension
        extension = argument << 8 if opcode == EXTENDED_ARG else 0
        if opcode == _LOAD_GLOBAL or opcode in _LOAD_NAME_OPCODES:
            loaded.add(names[argument >> 1 if opcode == _LOAD_GLOBAL else argument])
            is_global_on_stack = True
        elif opcode not in (_LOAD_ATTR, EXTENDED_ARG):
            if opcode == _COPY:  # The target of an augmented assignment.
                has_copied_global |= is_global_on_stack
            elif opcode == _STORE_ATTR:
                if is_global_on_stack or has_copied_global:
                    attributes.add(names[argument])
                has_copied_global = False
            elif opcode == _STORE_GLOBAL:
                stored.add(names[argument])
            elif opcode == _IMPORT_NAME:
                imports.append(names[argument >> _IMPORT_SHIFT])
            is_global_on_stack = False
    all_names, constants = set(names), set[str]()
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            nested = find_names(constant)
            loaded |= nested.loaded_globals
            stored |= nested.stored_globals
            attributes |= nested.stored_attributes
            all_names |= nested.all_names
            constants |= nested.identifier_constants
            imports += nested.imports
        else:
            items = constant if isinstance(constant, (tuple, frozenset)) else [constant]
            constants.update(item for item in items if type(item) is str and item.isidentifier())
    return CodeNames(frozenset(loaded), frozenset(stored), frozenset(attributes),
                     frozenset(all_names), frozenset(constants), tuple(imports))
