"""Waiting for other processes, with a limit that only a hang reaches."""

import time
from pathlib import Path

HUNG_SECONDS = 120


def is_alive(process):
    try:
        return Path(f"/proc/{process}/stat").read_text().rpartition(") ")[2][0] not in "ZX"
    except OSError:
        return False


def wait_until(condition, failure):
    deadline = time.monotonic() + HUNG_SECONDS
    while not condition():
        assert time.monotonic() < deadline, failure
        time.sleep(0.05)
