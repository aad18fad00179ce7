"""Callables for the executor's tests. Workers import this, so it does not import pytest."""
import os
import subprocess
import threading
import time
from pathlib import Path


class TwoPartError(Exception):
    def __init__(self, left, right):
        super().__init__(f"{left}/{right}")
        self.left = left


def raise_two_part_error():
    raise TwoPartError(1, 2)


def raise_unpicklable_error():
    raise KeyError(threading.Lock())


def wait_for_release(temp_directory, name="started"):
    """Writes its pid under `name`, and waits for the file `release`."""
    Path(temp_directory, name + ".new").write_text(str(os.getpid()))
    Path(temp_directory, name + ".new").rename(Path(temp_directory, name))
    while not Path(temp_directory, "release").exists():
        time.sleep(0.01)
    return name


def kill_worker_on_three(number):
    if number == 3:
        os.kill(os.getpid(), 9)
    return number


def measure_interval():
    start = time.monotonic()
    time.sleep(0.02)
    return start, time.monotonic()


def count_words(path):
    return len(Path(path).read_bytes().split())


def get_process_id(_):
    return os.getpid()


def start_daemon():
    return subprocess.Popen(["sleep", "999"], start_new_session=True).pid
