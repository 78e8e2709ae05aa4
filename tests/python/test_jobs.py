"""Jobs of several ranks, and the examples."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

HERE = Path(__file__).parent
EXAMPLES = HERE.parents[1] / "examples/python"


def losses(done):
    return [float(line.split()[-1]) for line in done.stdout.splitlines() if line.startswith("step")]


def test_global_tensors(launch, device, tmp_path):
    launch(3, HERE / "on_three_ranks.py", device, tmp_path)


@pytest.mark.parametrize("failure", ["1 / 0", "exit(3)"])
def test_one_ranks_failure_ends_the_job(launch, failure):
    script = f"import gestalt as flow\nif flow.env.get_rank(): {failure}\nflow.comm.barrier()"
    done = launch(2, "-c", script, succeeds=False)
    assert "ZeroDivisionError" in done.stderr or done.returncode == 3


def test_gpt_has_the_one_rank_losses(launch, device):
    flags = f"--device {device} --steps 12 --batch 5 --context 16 --width 32 --lr 0.01".split()
    command = EXAMPLES / "gpt.py", "--text", __file__, *flags
    expected = losses(launch(1, *command))
    assert len(expected) == 12 and expected[-1] < expected[0] - 1
    for ranks, mix in (2, ""), (2, "--tp 2"), (4, "--tp 2 --zero 3 --capture"):
        assert_allclose(losses(launch(ranks, *command, *mix.split())), expected, atol=1e-4)


def test_llama_matches_transformers(launch, device, tmp_path):
    transformers = pytest.importorskip("transformers")
    torch = pytest.importorskip("torch")
    from safetensors.torch import load_file

    torch.manual_seed(0)
    config = transformers.LlamaConfig(
        vocab_size=50, hidden_size=48, intermediate_size=80, num_hidden_layers=2,
        num_attention_heads=6, num_key_value_heads=3, tie_word_embeddings=True,
        initializer_range=0.2,
    )  # fmt: skip
    model = transformers.LlamaForCausalLM(config)
    model.save_pretrained(tmp_path / "model")
    rows = torch.randint(50, (3, 9))
    np.save(tmp_path / "tokens.npy", rows.flatten().numpy())

    optimizer = torch.optim.AdamW(model.parameters(), lr=0.01, weight_decay=0)
    logits, expected = model(rows[:, :-1]).logits.detach(), []
    for _ in range(3):
        loss = model(rows, labels=rows).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        expected.append(loss.item())

    paths = {"model": "model", "tokens": "tokens.npy", "logits": "l.safetensors", "export": "out"}
    flags = [f"--{flag}={tmp_path / name}" for flag, name in paths.items()]
    flags += f"--device {device} --steps 3 --batch 3 --context 8 --lr 0.01".split()
    for ranks, mix in (1, ""), (2, "--tp 2"), (3, "--tp 3"), (2, "--zero 3"):
        done = launch(ranks, EXAMPLES / "llama.py", *flags, *mix.split())
        assert_allclose(load_file(tmp_path / "l.safetensors")["logits"], logits, atol=1e-4)
        assert_allclose(losses(done), expected, atol=1e-3)
        tuned = transformers.AutoModelForCausalLM.from_pretrained(tmp_path / "out")
        assert tuned.dtype == torch.bfloat16
        trained_loss = model(rows, labels=rows).loss.item()
        assert tuned(rows, labels=rows).loss.item() == pytest.approx(trained_loss, abs=0.05)
