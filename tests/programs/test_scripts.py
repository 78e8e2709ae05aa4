"""The scripts that pass judgement must be able to fail."""

import json
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

from running import SCRATCH, main, succeed

ROOT = Path(__file__).resolve().parents[2]


def script(path, *arguments):
    command = [sys.executable, ROOT / path, *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False)


class Includes(unittest.TestCase):
    def check(self, source, header):
        root = Path(tempfile.mkdtemp(dir=SCRATCH))
        files = {"comm/world.h": "", "runtime/error.h": "", source: f"\n#include {header}\n"}
        for name, text in files.items():
            (root / name).parent.mkdir(exist_ok=True)
            (root / name).write_text(text)
        return script("scripts/check_includes.py", root)

    def test_what_a_row_names_is_allowed(self):
        for source, header in ("engine/a.c", '"comm/world.h"'), ("comm/a.c", "<mpi.h>"):
            self.assertEqual(self.check(source, header).returncode, 0)

    def test_the_rest_is_refused(self):
        for source, header in (
            ("ops/a.c", '"comm/world.h"'),
            ("ops/a.c", "<comm/world.h>"),
            ("kernels/a.cu", '"../comm/world.h"'),
            ("examples/a.c", '"runtime/error.h"'),
            ("include/a.h", "<mpi.h>"),
            ("unlisted/a.c", "<stdio.h>"),
        ):
            done = self.check(source, header)
            self.assertEqual(done.returncode, 1)
            self.assertIn(f"{source}:", done.stdout)


class Compare(unittest.TestCase):
    def compare(self, rows):
        path = SCRATCH / "rows"
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
        done = script("bench/compare.py", "--rows", path)
        self.assertEqual(done.stderr, "")
        lines = done.stdout.splitlines()[2:]
        return done.returncode, [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines]

    def test_floors_decide_the_exit_status(self):
        theirs = {"side": "torch", "workload": "gpt2_124m", "mode": "eager", "ms": 45}
        theirs |= {"peak_gib": 10, "first_step_s": 1}
        ours = {**theirs, "side": "gestalt", "ms": 30, "peak_gib": 6}
        status, table = self.compare([theirs, ours])
        self.assertEqual(status, 0)
        self.assertEqual(table[0][4:], ["1.500", ">= 1.35 met", ">= 1.8 MISSED"])
        self.assertEqual(table[1][2:4], ["PyTorch compile", "not run"])
        self.assertEqual(table[2][4:], ["0.600", "<= 0.7 met", "<= 0.5 MISSED"])
        for worse in {"ms": 34}, {"peak_gib": 7.1}, {"first_step_s": 5.1}:
            self.assertEqual(self.compare([theirs, ours, ours | worse])[0], 1)

    def test_it_reads_every_row_of_bench(self):
        workloads = "limits gpt2 attention norm linear dispatch memory".split()
        lines = succeed("bench", "--small", "--device", "cpu", *workloads).stdout.splitlines()
        _, table = self.compare([{"side": "gestalt", **json.loads(line)} for line in lines])
        memory_rows = sum(json.loads(line)["workload"] == "memory" for line in lines)
        self.assertEqual(len(table), 2 + 8 + 20 + 32 + 8 + 4 + memory_rows)


if __name__ == "__main__":
    main()
