"""Pretrained ResNets against timm's. It is skipped without timm, or without the weights."""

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
        print(f"skipped: run `hf download timm/resnet{depth}.a1_in1k model.safetensors`")
        sys.exit(EXIT_SKIPPED)
    return path


WEIGHTS = {depth: cached_weights(depth) for depth in (18, 50)}


def timm_results(depth, images, labels, dtype):
    net = timm.create_model(f"resnet{depth}")
    net.load_state_dict(load_file(WEIGHTS[depth]))
    net.to(dtype)
    with torch.no_grad():
        logits = net.eval()(images.to(dtype))
    loss = torch.nn.functional.cross_entropy(net.train()(images.to(dtype)), labels)
    loss.backward()
    gradients = {name: parameter.grad for name, parameter in net.named_parameters()}
    statistics = {name: buffer for name, buffer in net.named_buffers() if "running" in name}
    return {"logits": logits, "loss": loss.detach()} | statistics, gradients


def relative_error(actual, exact):
    return float((actual.double() - exact).norm() / exact.norm())


def flattened(tensors, names):
    return torch.cat([tensors[name].flatten() for name in names])


class RealResnet(unittest.TestCase):
    def check(self, depth, size, ranks):
        torch.manual_seed(0)
        images = torch.nn.functional.interpolate(torch.randn(3, 3, 28, 28), size, mode="bicubic")
        labels = torch.tensor([7, 281, 999])
        batch, output = SCRATCH / "batch.safetensors", SCRATCH / "output.safetensors"
        save_file({"images": images, "labels": labels}, batch)
        succeed("test_resnet_step", DEVICE, depth, WEIGHTS[depth], batch, output, ranks=ranks)
        ours = load_file(output)
        values, gradients = timm_results(depth, images, labels, torch.float32)
        _, exact = timm_results(depth, images, labels, torch.float64)

        self.assertEqual(ours.keys(), values.keys() | gradients.keys())
        for name, value in values.items():
            torch.testing.assert_close(ours[name], value, rtol=1e-4, atol=1e-4, msg=name)
        print("logits", (ours["logits"] - values["logits"]).abs().max())
        print("all", relative_error(flattened(ours, exact), flattened(exact, exact)), relative_error(flattened(gradients, exact), flattened(exact, exact)))
        print(sorted((relative_error(ours[n], exact[n]), relative_error(gradients[n], exact[n]), n) for n in exact)[-3:])

    def test_resnet50(self):
        self.check(50, 224, ranks=1)

    def test_resnet18_with_an_uneven_batch(self):
        self.check(18, 96, ranks=2)


main()
