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


class Circles(unittest.TestCase):
    def build(self, *rings, bridge=None):
        """In each ring every file calls the next. The bridge is one more call."""
        folder = Path(tempfile.mkdtemp(dir=SCRATCH))
        calls = [(ring[i - 1], ring[i]) for ring in rings for i in range(len(ring))]
        calls += [bridge] if bridge else []
        entries = []
        for name in {caller for caller, _ in calls}:
            body = "".join(
                f"void {Path(b).stem}(); {Path(b).stem}();" for a, b in calls if a == name
            )
            output = f"CMakeFiles/gestalt_objects.dir/{name}.o"
            (folder / output).parent.mkdir(parents=True, exist_ok=True)
            command = f"cc -x c -c - -o {output}"
            source = f"void {Path(name).stem}() {{ {body} }}"
            subprocess.run(command.split(), input=source, text=True, cwd=folder, check=True)
            entries.append({"command": command})
        (folder / "compile_commands.json").write_text(json.dumps(entries))
        return folder

    def check(self, folder):
        return script("scripts/check_circles.py", folder)

    def ring(self, folder, letters):
        return [f"{folder}/{letter}.c" for letter in letters]

    def test_four_files_and_any_number_of_ops_are_allowed(self):
        rings = self.ring("engine", "abcd"), self.ring("ops", "efghij")
        done = self.check(self.build(*rings, bridge=("ops/e.c", "engine/a.c")))
        self.assertEqual(done.returncode, 0, done.stdout + done.stderr)
        self.assertIn("Of 10 files", done.stdout)

    def test_five_are_refused_with_their_calls(self):
        for rings in (
            [self.ring("comm", "abcde")],
            [self.ring("comm", "abc"), self.ring("comm", "cde")],
            [self.ring("comm", "ab") + self.ring("ops", "cde")],
        ):
            done = self.check(self.build(*rings))
            self.assertEqual(done.returncode, 1)
            self.assertIn("These 5 files", done.stdout)
            self.assertIn("comm/a.c calls comm/b.c (b)", done.stdout)

    def test_an_unfinished_build_does_not_pass(self):
        folder = self.build(self.ring("comm", "ab"))
        (folder / "CMakeFiles/gestalt_objects.dir/comm/a.c.o").unlink()
        for path in folder, SCRATCH / "nowhere":
            done = self.check(path)
            self.assertEqual(done.returncode, 1)
            self.assertIn("does not hold a whole build", done.stderr)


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
        workloads = "limits gpt2 attention norm linear grouped dispatch memory".split()
        lines = succeed("bench", "--small", "--device", "cpu", *workloads).stdout.splitlines()
        _, table = self.compare([{"side": "gestalt", **json.loads(line)} for line in lines])
        memory_rows = sum(json.loads(line)["workload"] == "memory" for line in lines)
        self.assertEqual(len(table), 2 + 8 + 26 + 34 + 8 + 2 + 4 + memory_rows)


if __name__ == "__main__":
    main()
