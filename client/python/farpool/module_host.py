"""The worker of a `[python MODULE]` section: python -m farpool.module_host list|serve MODULE"""

import importlib
import os
import sys

from . import serving


def list_functions(module_name: str) -> None:
    """Writes each function's name, description and idempotent flag, each followed by a NUL."""
    with open(os.dup(1), "wb") as listing:
        os.dup2(2, 1)  # Keeps the module's own output out of the listing.
        try:
            importlib.import_module(module_name)
        except Exception as error:
            sys.exit(f"cannot import {module_name}: {type(error).__name__}: {error}")
        if not serving.served_functions:
            sys.exit(f"{module_name} has no @farpool.task or @farpool.function")
        for name, served in serving.served_functions.items():
            description = (served.function.__doc__ or "").strip().partition("\n")[0]
            for field in name, description, "1" if served.idempotent else "0":
                listing.write(field.replace("\0", " ").encode(errors="replace") + b"\0")


def main() -> None:
    mode, module_name = sys.argv[1:]
    if mode == "list":
        list_functions(module_name)
    else:
        importlib.import_module(module_name)
        serving.serve()


if __name__ == "__main__":
    main()
