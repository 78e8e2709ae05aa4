"""scripts/generate.py, on a small project of its own."""

import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

SCRIPT = Path(__file__).parents[2] / "scripts/generate.py"
HEADER = "/* Things. */\n/* Gives a * b. */\nint gt_old(int a,\n           int b);\n"
OP = """
/* Doubles `x`, a lot like gt_twice.
 * @op full @python twice(input, times=2) @inplace */
gt_tensor gt_twice(gt_tensor x, int64_t n);
"""


class Generator(unittest.TestCase):
    def setUp(self):
        scratch = tempfile.TemporaryDirectory()
        self.addCleanup(scratch.cleanup)
        self.root = Path(scratch.name)
        for name in "include/gestalt cmake docs autocast python/core python/gestalt/nn".split():
            (self.root / name).mkdir(parents=True)
        (self.root / "include/gestalt.h").write_text("/* All. */\n")
        (self.root / "cmake/exports.txt").touch()
        (self.root / "python/core/glue.h").touch()
        self.assertEqual(self.generate("update", HEADER).stderr, "")

    def generate(self, verb, header):
        (self.root / "include/gestalt/things.h").write_text(header)
        command = [sys.executable, "-B", SCRIPT, verb, self.root]
        return subprocess.run(command, capture_output=True, text=True)

    def read(self, name):
        return (self.root / name).read_text()

    def test_a_comment_is_prose_before_its_declaration(self):
        expected = "Gives a \\* b.\n\n```c\nint gt_old(int a,\n           int b);\n```\n"
        self.assertIn(expected, self.read("docs/api.md"))

    def test_any_change_needs_an_update(self):
        for header in HEADER.replace("Gives", "Is"), HEADER + "char *gt_new(void);\n":
            self.assertIn("out of date", self.generate("check", header).stderr)
            self.generate("update", header)
            self.assertEqual(self.generate("check", header).returncode, 0)
        self.assertEqual(self.read("cmake/exports.txt"), "gt_new\ngt_old\n")

    def test_a_generated_file_may_not_be_edited(self):
        (self.root / "python/gestalt/_ops.py").write_text("edited = True\n")
        self.assertIn("_ops.py is out of date", self.generate("check", HEADER).stderr)

    def test_an_update_does_not_excuse_a_vanished_function(self):
        for verb in "update", "check":
            done = self.generate(verb, HEADER.replace("gt_old", "gt_new"))
            self.assertEqual(done.returncode, 1)
            self.assertIn("gt_old", done.stderr)

    def test_one_declaration_gives_everything(self):
        self.assertEqual(self.generate("update", HEADER + OP).stderr, "")
        for name, text in [
            ("autocast/policies.def", '{"twice", GT_AUTOCAST_FULL}'),
            ("docs/api.md", "Python: `gestalt.twice(input, times=2)`"),
            ("python/core/bindings.c", "gt_twice(in[0].tensor, in[1].integer)"),
            ("python/gestalt/_core.pyi", "def twice(x: Operand | None, n: int, /) -> Tensor"),
            ("python/gestalt/_ops.py", "def twice(input: Tensor, times: int = 2) -> Tensor:"),
            ("python/gestalt/_ops.py", "Doubles `input`, a lot like Tensor.twice."),
            ("python/gestalt/_ops.py", "    twice_ = twice_"),
        ]:
            self.assertIn(text, self.read(name))

    def test_a_wrong_tag_names_its_function(self):
        for wrong in "@op fast", "@python twice(input)", "@python twice(input,,)", "@pyton twice":
            done = self.generate("update", HEADER + OP.replace("@op full", wrong))
            self.assertTrue(done.stderr.startswith("gt_twice: "), done.stderr)


if __name__ == "__main__":
    unittest.main(argv=[sys.argv[0], "-v"])
