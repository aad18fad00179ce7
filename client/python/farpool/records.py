"""Records that servers return. The extension module builds tuples in this field order."""

from datetime import datetime
from typing import NamedTuple


class Result(NamedTuple):
    """A task's state and outcome. Times are Unix timestamps in seconds."""

    state: str
    reason: str
    message: str
    handle: str
    output: bytes
    log: bytes
    exit_code: int
    signal: int
    attempts: int
    submitted: float | None
    started: float | None
    finished: float | None


class TaskInfo(NamedTuple):
    """A submitted task. `result` has its current state and no output."""

    result: Result
    pool: str
    function: str
    argv: list[str]
    label: str
    owner: str
    runs: int
    failures: int
    progress: float
    cpu_us: int = 0  # These two are of a command's latest finished attempt.
    peak_memory_bytes: int = 0

    @property
    def handle(self) -> str:
        return self.result.handle

    @property
    def state(self) -> str:
        return self.result.state


class Chunk(NamedTuple):
    """The next bytes that a task wrote. `restarted` begins a new attempt or periodic run."""

    output: bytes
    log: bytes
    restarted: bool


class CurrentTask(NamedTuple):
    """The task that a worker is running. `handle` is empty for an invoked task."""

    handle: str
    attempt: int
    owner: str


class FunctionInfo(NamedTuple):
    server: str
    name: str
    kind: str
    description: str
    idempotent: bool


class PoolStats(NamedTuple):
    """One pool on one server.

    `width` is the number of tasks that run concurrently before one is queued. `queue` is the
    queue's capacity: 0 for direct hand-off, -1 for unbounded.
    """

    server: str
    name: str
    state: str
    core: int
    max: int
    width: int
    queue: int
    threads: int
    active: int
    queued: int
    scheduled: int
    completed: int
    failed: int
    cancelled: int
    rejected: int


class TokenInfo(NamedTuple):
    """A token on one server: its quotas, each None if unlimited, and then its current use."""

    server: str
    name: str
    role: str
    pools: tuple[str, ...] | None
    functions: tuple[str, ...] | None
    max_running: int | None
    max_queued: int | None
    max_store: int | None
    max_priority: int | None
    expires: datetime | None
    running: int
    queued: int
    store_bytes: int
