"""Pretrained ResNets against timm's. It is skipped without timm, or without the weights."""

import itertools
import sys
import unittest
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "programs"))
from running import DEVICE, EXIT_SKIPPED, SCRATCH, main, succeed  # noqa: E402

try:
    import timm
    import torch
    from huggingface_hub import try_to_load_from_cache
    from safetensors.torch import load_file, save_file
except ImportError as error:
    print(f"skipped: this test needs torch and timm ({error})")
    sys.exit(EXIT_SKIPPED)


def cached_weights(depth):
    path = try_to_load_from_cache(f"timm/resnet{depth}.a1_in1k", "model.safetensors")
    if not isinstance(path, str):
        print(f"skipped: run scripts/fetch-peers to download timm/resnet{depth}.a1_in1k")
        sys.exit(EXIT_SKIPPED)
    return path


WEIGHTS = {depth: cached_weights(depth) for depth in (18, 50)}


def relative_error(actual, expected):
    return float((actual - expected).norm() / expected.norm())


def follow(net, ours, tolerance):
    """Checks each ReLU's result against ours, and goes on from ours. Rounding puts a few inputs on
    the other side of zero, and one such flip can move every earlier gradient by a hundredth."""
    numbers = itertools.count()

    def replace(_module, inputs, output):
        name = f"relu{next(numbers)}"
        activation = ours.pop(name)
        error = relative_error(activation, output.detach())
        assert error < tolerance, f"{name} is off by {error}"
        return activation + (inputs[0] - inputs[0].detach()) * (activation > 0)

    for module in net.modules():
        if isinstance(module, torch.nn.ReLU):
            module.inplace = False
            module.register_forward_hook(replace)


def timm_results(depth, images, labels, ours, tolerance):
    net = timm.create_model(f"resnet{depth}")
    net.load_state_dict(load_file(WEIGHTS[depth]))
    net.to(images.dtype)
    with torch.no_grad():
        logits = net.eval()(images)
    follow(net, ours, tolerance)
    loss = torch.nn.functional.cross_entropy(net.train()(images), labels)
    loss.backward()
    gradients = {name: parameter.grad for name, parameter in net.named_parameters()}
    statistics = {name: buffer for name, buffer in net.named_buffers() if "running" in name}
    return {"logits": logits, "loss": loss.detach()} | statistics, gradients


class RealResnet(unittest.TestCase):
    def check(self, depth, size, ranks, dtype, tolerance, gradient_tolerance):
        torch.manual_seed(0)
        torch.set_num_threads(1)
        coarse = torch.randn(3, 3, 28, 28, dtype=dtype)
        images = torch.nn.functional.interpolate(coarse, size, mode="bicubic")
        labels = torch.tensor([7, 281, 999])
        batch, output = SCRATCH / "batch.safetensors", SCRATCH / "output.safetensors"
        save_file({"images": images, "labels": labels}, batch)
        succeed("test_resnet_step", DEVICE, depth, WEIGHTS[depth], batch, output, ranks=ranks)
        ours = load_file(output)
        values, gradients = timm_results(depth, images, labels, ours, tolerance)

        self.assertEqual(ours.keys(), values.keys() | gradients.keys())
        for name, value in values.items():
            torch.testing.assert_close(ours[name], value, rtol=tolerance, atol=tolerance, msg=name)
        for name, gradient in gradients.items():
            self.assertLess(relative_error(ours[name], gradient), gradient_tolerance, name)

    def test_resnet50(self):
        self.check(50, 224, 1, torch.float32, tolerance=1e-4, gradient_tolerance=1e-4)

    def test_resnet50_in_f64(self):
        self.check(50, 64, 1, torch.float64, tolerance=1e-9, gradient_tolerance=1e-8)

    def test_resnet18_in_f64_with_an_uneven_batch(self):
        self.check(18, 64, 2, torch.float64, tolerance=1e-9, gradient_tolerance=1e-8)


main()
