"""farpool.Executor, and the worker processes that run its calls.

The client sends each call with the version of a snapshot: the program's modules, definitions,
globals and process settings. A worker that lacks that version requests it, and then runs the call.

    client  executor -> call_encoder -> snapshot -> snapshot_parts -> value_pickler
    worker  farpool.worker -> session -> snapshot_loader -> constructors
"""
