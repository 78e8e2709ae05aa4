"""Runs a program and reads its summaries, for a test started as TEST.py PROGRAM DEVICE MPIEXEC."""

import os
import re
import subprocess
import sys
import unittest
from dataclasses import dataclass, field

PROGRAM, DEVICE, MPIEXEC = sys.argv[1:4]


@dataclass
class Summary:
    peaks: dict = field(default_factory=dict)  # device -> bytes
    flops: float = 0
    sent: dict = field(default_factory=dict)  # (route, collective) -> (calls, bytes)


def run(*arguments, ranks=1, **settings):
    """Each setting is a variable, without its prefix."""
    launcher = [MPIEXEC, "-n", str(ranks)] if ranks > 1 else []
    env = os.environ | {f"GESTALT_{name}": str(value) for name, value in settings.items()}
    command = [*launcher, PROGRAM, *map(str, arguments)]
    return subprocess.run(
        command, stdin=subprocess.DEVNULL, capture_output=True, text=True, env=env, check=False
    )


def summaries_of(done):
    assert done.returncode == 0, f"{done.args} gave {done.returncode}:\n{done.stdout}{done.stderr}"
    found, route = {}, None
    for line in done.stderr.splitlines():
        if match := re.search(r"gestalt: (?:dry run|summary) of rank (\d+)", line):
            summary = found[int(match[1])] = Summary()
        elif match := re.match(r"  peak (\w+) +memory +(\d+) bytes", line):
            summary.peaks[match[1]] = int(match[2])
        elif match := re.match(r"  arithmetic +(\S+) FLOPs", line):
            summary.flops = float(match[1])
        elif match := re.match(r"    (\S+) +(\d+) calls +(\d+) bytes", line):
            summary.sent[route, match[1]] = (int(match[2]), int(match[3]))
        else:
            route = line.strip()
    return found


def dry(*arguments, ranks=4, rank=0, device=DEVICE):
    done = run(*arguments, DRY_RUN=ranks, DRY_RUN_RANK=rank, DRY_RUN_DEVICE=device)
    return summaries_of(done)[rank]


def main():
    unittest.main(argv=[sys.argv[0], "-v", *sys.argv[4:]])
