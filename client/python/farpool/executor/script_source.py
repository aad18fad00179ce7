"""Extracts statements from the source of `__main__`, which is a script or notebook cells."""

import ast
import functools
import linecache
import re
import sys
from collections.abc import Iterator
from types import CodeType, FrameType, FunctionType
from typing import Any

from .constructors import AccessPath

# Library functions that change settings and are safe to repeat in each worker.
_SETTING_FUNCTION = re.compile(r"(manual_)?seed|set(?!up|default$)\w+|use|(un)?register\w*|"
                               r"filterwarnings|(add|enable|disable)_(type|codec)\w*")


def find_main_frame() -> FrameType | None:
    """Returns the frame that is executing the top level of `__main__`."""
    main_globals = vars(sys.modules["__main__"])
    top_level_frame = None
    frame: FrameType | None
    for frame in sys._current_frames().values():
        while frame is not None:
            if frame.f_globals is main_globals and frame.f_code.co_name == "<module>":
                top_level_frame = frame
            frame = frame.f_back
    return top_level_frame


@functools.lru_cache(1024)
def _parse_source(source: str) -> list[ast.stmt]:
    try:
        return ast.parse(source).body
    except (SyntaxError, ValueError):
        return []


def _parse_file(path: str) -> list[ast.stmt]:
    return _parse_source("".join(linecache.getlines(path)))


def _compile_statement(statement: ast.stmt, path: str) -> CodeType:
    """Keeps the file's `from __future__` imports in effect."""
    future_imports: list[ast.stmt] = [
        node for node in _parse_file(path)
        if isinstance(node, ast.ImportFrom) and node.module == "__future__"]
    module = ast.fix_missing_locations(ast.Module([*future_imports, statement], []))
    code: CodeType = compile(module, path, "exec", dont_inherit=True)
    return code


def _walk_evaluated_nodes(node: ast.AST) -> Iterator[ast.AST]:
    """Like ast.walk, without the bodies of functions."""
    yield node
    body = node.body if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef)) else []
    for child in ast.iter_child_nodes(node):
        if child not in body:
            yield from _walk_evaluated_nodes(child)


def _get_root_name(node: ast.AST) -> str:
    """Returns `a` for `a.b[0](c)`, or an empty string."""
    while isinstance(node, (ast.Attribute, ast.Subscript, ast.Call)):
        node = node.func if isinstance(node, ast.Call) else node.value
    return node.id if isinstance(node, ast.Name) else ""


def find_class_statement(cls: type) -> tuple[CodeType, set[str]] | None:
    """Returns the code that defined a top-level class, and the globals that it evaluates.

    Omits the program's own decorators, whose effects are part of the transferred state. Returns
    None if the statement is unavailable or ambiguous.
    """
    module_globals = vars(sys.modules[cls.__module__])
    methods = [value.__code__ for value in vars(cls).values() if isinstance(value, FunctionType)
               and value.__code__.co_qualname.startswith(f"{cls.__name__}.")]
    if methods:
        paths, line = [methods[0].co_filename], methods[0].co_firstlineno
    else:
        paths, line = _list_source_paths(module_globals), vars(cls).get("__firstlineno__", 0)
    for path in paths:
        statements = [node for top in _parse_file(path) for node in _walk_evaluated_nodes(top)
                      if isinstance(node, ast.ClassDef) and node.name == cls.__qualname__]
        if line and len(statements) > 1:
            statements = [node for node in statements if line <= (node.end_lineno or 0)][:1]
        if len(statements) > 1:
            return None
        for node in statements:
            statement = ast.copy_location(ast.ClassDef(**dict(ast.iter_fields(node))), node)
            statement.decorator_list = [
                decorator for decorator in node.decorator_list if cls.__module__ !=
                getattr(module_globals.get(_get_root_name(decorator)), "__module__", None)]
            names = {each.id for each in _walk_evaluated_nodes(statement)
                     if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Load)}
            return _compile_statement(statement, path), names - {cls.__name__}
    return None


def _list_source_paths(module_globals: dict[str, Any]) -> list[str]:
    """Returns the module's file or, in an interactive session, the cells from newest to oldest."""
    if "__file__" in module_globals:
        return [module_globals["__file__"]]
    return [path for path in reversed(list(linecache.cache))
            if path.startswith("<") or "/ipykernel_" in path]


def find_setting_calls(path: str, end_line: int) -> Iterator[tuple[str, CodeType]]:
    """Yields the top-level statements before `end_line` that look like calls to configure a
    library, such as `numpy.random.seed(0)`, each with the global name that it starts from.

    Omits those that would run the program's own functions a second time.
    """
    statements = _parse_file(path)
    definition_names = [node.name for node in statements
                        if isinstance(node, (ast.FunctionDef, ast.ClassDef))]
    function_names = {node.name for node in statements if isinstance(node, ast.FunctionDef)}
    for statement in statements:
        if (statement.end_lineno or 0) >= end_line:
            return
        if isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Call):
            call, function = statement.value, statement.value.func
        elif (isinstance(statement, (ast.FunctionDef, ast.ClassDef)) and statement.decorator_list
              and definition_names.count(statement.name) == 1):
            decorator = statement.decorator_list[0]
            call = ast.Call(decorator, [ast.Name(statement.name, ast.Load())], [])
            function = getattr(decorator, "func", decorator)
        else:
            continue
        if _is_setting_function(function) and function_names.isdisjoint(
                _get_root_name(node) for node in ast.walk(call) if isinstance(node, ast.Call)):
            yield _get_root_name(call), _compile_statement(ast.Expr(call), path)


def find_assignment_targets() -> Iterator[tuple[str, AccessPath]]:
    """Yields each target like `a.b["c"]` that `__main__` assigns anywhere, as "a" and its path."""
    targets: dict[tuple[str, AccessPath], None] = {}
    for path in _list_source_paths(vars(sys.modules["__main__"])):
        for node in ast.walk(ast.Module(_parse_file(path), [])):
            if isinstance(node, (ast.Attribute, ast.Subscript)) and type(node.ctx) is ast.Store:
                steps: list[tuple[bool, object]] = []
                while isinstance(node, ast.Attribute) or (
                        isinstance(node, ast.Subscript) and isinstance(node.slice, ast.Constant)):
                    steps.insert(0, (True, node.attr) if isinstance(node, ast.Attribute)
                                 else (False, getattr(node.slice, "value")))
                    node = node.value
                if isinstance(node, ast.Name):
                    targets[node.id, tuple(steps)] = None
    return iter(targets)


def _is_setting_function(node: ast.AST) -> bool:
    return bool(_SETTING_FUNCTION.fullmatch(getattr(node, "attr", getattr(node, "id", ""))))
