"""Checks that the #include directives of lib/, server/ and client/ respect the layers.

Usage: check_includes.py [ROOT]

Reports an include of a header that the source's layer may not use, a source that is in no layer,
and each include cycle between modules. A module is a .c file and the .h file of the same name.
"""
import graphlib
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

# Each layer, with the layers and headers directly below it. The relation is transitive.
DEPENDENCIES: dict[str, list[str]] = {
    "lib/include": [],
    "lib/base": ["lib/include"],
    "lib/text": ["lib/base"],
    "lib/executor": ["lib/base"],
    "lib/protocol": ["lib/executor", "lib/text"],
    "lib/transport": ["lib/protocol"],
    "lib/client": ["lib/transport"],
    "client/cli": ["lib/client"],
    "client/python": ["lib/client"],
    "server/log": ["lib/transport"],
    "server/config": ["server/log"],
    "server/runtime": ["server/config"],
    "server/auth": ["server/runtime"],
    "server/storage": ["server/runtime"],
    "server/execution": ["server/runtime", "server/storage/spool.h"],
    "server/scheduler": ["server/storage", "server/execution", "server/auth"],
    "server/api": ["server/scheduler"],
    "server/transport": ["server/api"],
    # The files directly in server/, which assemble the program.
    "server": ["server/transport"],
}
INCLUDE_PATH = ["lib", "lib/include", "server", "client/cli", "client", "."]
INCLUDE_PATTERN = re.compile(r'^\s*#\s*include\s*["<]([^">]+)[">]')


def get_layer(path: Path) -> str:
    return "/".join(path.parent.parts[:2])


def get_permitted_includes(layer: str) -> set[str]:
    """Returns the layers and single headers that a source in `layer` may include."""
    return {layer}.union(*map(get_permitted_includes, DEPENDENCIES.get(layer, [])))


def find_includes(root: Path, source: Path, files: set[Path]) -> Iterator[tuple[int, Path]]:
    """Yields the line number and the target of each include of one of `files` in `source`."""
    # The includer's own program comes first: lib/ and server/ both have a transport/.
    directories = [*source.parents[:-1], *map(Path, INCLUDE_PATH)]
    for line_number, line in enumerate((root / source).read_text().splitlines(), 1):
        if match := INCLUDE_PATTERN.match(line):
            candidates = (Path(os.path.normpath(each / match[1])) for each in directories)
            if header := next((path for path in candidates if path in files), None):
                yield line_number, header


def find_cycles(graph: dict[Path, list[Path]]) -> Iterator[list[Path]]:
    """Yields cycles, and removes an edge of each from `graph`, until none remains."""
    while True:
        try:
            graphlib.TopologicalSorter(graph).prepare()
            return
        except graphlib.CycleError as error:
            cycle = error.args[1][::-1]
            graph[cycle[0]] = [module for module in graph[cycle[0]] if module != cycle[1]]
            yield cycle


def find_violations(root: Path) -> Iterator[str]:
    files = {path.relative_to(root) for directory in ("lib", "server", "client")
             for path in (root / directory).rglob("*.[ch]")}
    graph: dict[Path, list[Path]] = {}
    for source in sorted(files):
        layer, module = get_layer(source), source.with_suffix("")
        if layer not in DEPENDENCIES:
            yield f"{source}: {layer} is not a layer in DEPENDENCIES of check_includes.py"
        permitted = get_permitted_includes(layer)
        for line_number, header in find_includes(root, source, files):
            if layer in DEPENDENCIES and not permitted & {get_layer(header), str(header)}:
                yield f"{source}:{line_number}: {layer} may not include {header}"
            elif header.with_suffix("") != module:
                graph.setdefault(module, []).append(header.with_suffix(""))
    for cycle in find_cycles(graph):
        yield "include cycle: " + " -> ".join(map(str, cycle))


def main() -> int:
    root = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).resolve().parents[2]
    violations = list(find_violations(root))
    for violation in violations:
        print(violation, file=sys.stderr)
    return 1 if violations else 0


if __name__ == "__main__":
    sys.exit(main())
