"""The autocast example, and bench at its small sizes."""

import json
import re
import unittest

from running import DEVICE, has_gpu, main, run, succeed


class Autocast(unittest.TestCase):
    def test_it_prints_the_product_once(self):
        description = "[2, 4] f16 B on cuda [0]" if has_gpu() else "[2, 4] bf16 B on cpu [0]"
        for ranks in 1, 2:
            *values, last = succeed("autocast", ranks=ranks).stdout.splitlines()
            self.assertEqual(
                re.findall(r"[\d.]+", "".join(values)), "20 23 26 29 56 68 80 92".split()
            )
            self.assertEqual(last, description)


class Bench(unittest.TestCase):
    """bench checks its own results, so these look at its rows."""

    def assert_rows(self, name, label, values, *fields):
        done = succeed("bench", "--small", "--device", DEVICE, name)
        machine, *rows = map(json.loads, done.stdout.splitlines())
        self.assertEqual((machine["workload"], machine["small"]), ("machine", True))
        self.assertEqual([row[label] for row in rows], values)
        for row in rows:
            for field in fields:
                self.assertGreater(row[field], 0, row)
        return rows

    def test_limits(self):
        self.assert_rows("limits", "workload", ["copy", "gemm_bf16"])

    def test_gpt2(self):
        fields = "ms", "first_step_s", "tokens_per_s", "peak_gib"
        self.assert_rows("gpt2", "mode", ["eager", "graph"], *fields)

    def test_resnet(self):
        self.assert_rows("resnet", "mode", ["eager", "graph"], "ms", "images_per_s")

    def test_attention(self):
        backends = ["auto", "own"] * 4 + ["varlen"]
        self.assert_rows("attention", "backend", backends, "forward_ms", "forward_tflops")

    def test_norm(self):
        widths = [64, 768, 1000, 1024, 4096, 5121, 8192, 32768]
        rows = self.assert_rows("norm", "cols", [*widths, 1024, 4096])
        self.assertGreater(min(row["forward_tb_per_s"] for row in rows[:-2]), 0)
        self.assertGreater(min(row["by_hand_ms"] for row in rows[-2:]), 0)

    def test_linear(self):
        names = ["linear_weight_and_bias_grad"] * 4
        self.assert_rows("linear", "workload", names, "gemm_only_us", "with_bias_us")

    def test_grouped(self):
        self.assert_rows("grouped", "workload", ["grouped_mm"], "forward_ms", "ms", "dense_ms")

    def test_dispatch(self):
        self.assert_rows("dispatch", "tensors", ["local", "global"], "add_us", "matmul_us")

    def test_memory(self):
        done = succeed("bench", "--small", "--device", DEVICE, "memory")
        _, *rows = map(json.loads, done.stdout.splitlines())
        kinds = "f32", "bf16", "bool"
        ops = {kind: [row["op"] for row in rows if row["dtype"] == kind] for kind in kinds}
        self.assertEqual(ops["f32"], ops["bf16"])
        self.assertLess({"copy", "log", "cast", "argmax_rows", "softmax"}, set(ops["f32"]))
        self.assertIn("logical_and", ops["bool"])
        self.assertGreater(min(row["of_copy"] for row in rows), 0)

    def test_profile(self):
        done = succeed("bench", "--small", "--device", DEVICE, "profile", ranks=2)
        profile = json.loads(done.stdout)
        self.assertEqual(profile["gpus_per_host"], 2)
        self.assertGreater(profile["gb_per_s_within"], 0)
        names = {sample["kernel"] for sample in profile["kernels"]}
        self.assertLess({"matmul", "causal_attention_backward", "norm", "update"}, names)
        self.assertGreater(min(sample["us"] for sample in profile["kernels"]), 0)

    def test_refusals(self):
        for arguments, words in (
            ("", "needs a workload"),
            ("--small vgg", "'vgg'"),
            ("gpt2 --device", "--device"),
            ("gpt2 --device cpu", "--small"),
        ):
            done = run("bench", *arguments.split())
            self.assertEqual((done.returncode, done.stdout), (1, ""))
            self.assertIn(words, done.stderr)


if __name__ == "__main__":
    main()
