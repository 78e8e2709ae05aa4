"""Files exchanged with Python's safetensors and transformers. It is skipped without them.

The test of the real GPT-2 also needs openai-community/gpt2 in Hugging Face's cache.
"""

import json
import sys
import unittest
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "programs"))
from running import EXIT_SKIPPED, SCRATCH, main, run, succeed, write_text  # noqa: E402

try:
    import torch
    from huggingface_hub import try_to_load_from_cache
    from safetensors import safe_open
    from safetensors.torch import load_file, save_file
    from transformers import (
        AutoConfig,
        AutoModelForCausalLM,
        AutoTokenizer,
        GPT2Config,
        GPT2LMHeadModel,
    )
except ImportError as error:
    print(f"skipped: this test needs torch, safetensors and transformers ({error})")
    sys.exit(EXIT_SKIPPED)

REAL_GPT2 = try_to_load_from_cache("openai-community/gpt2", "model.safetensors")
if "RealGpt2" in sys.argv and not isinstance(REAL_GPT2, str):
    print("skipped: run scripts/fetch-peers to download openai-community/gpt2")
    sys.exit(EXIT_SKIPPED)


def copy(source, target):
    succeed("test_checkpoint_driver", "copy", source, target, ranks=2)


def check_logits(test, folder, ids):
    model, keys = AutoModelForCausalLM.from_pretrained(
        folder, dtype=torch.float32, output_loading_info=True
    )
    test.assertFalse(keys["missing_keys"] or keys["unexpected_keys"], keys)
    with torch.no_grad():
        expected = model(torch.tensor([ids])).logits[0]
    output = SCRATCH / "logits.safetensors"
    for ranks in 1, 2:
        succeed("test_checkpoint_logits", folder, output, *ids, ranks=ranks)
        error = (load_file(output)["logits"] - expected).abs().max().item()
        print(f"tensor parallelism of {ranks}: the largest difference is {error:.2g}")
        test.assertLess(error, 1e-3)


class Libraries(unittest.TestCase):
    def test_safetensors_and_gestalt_read_each_other(self):
        dtypes = "bool uint8 int32 int64 float16 bfloat16 float32 float64".split()
        tensors = {name: torch.arange(15).view(5, 3).to(getattr(torch, name)) for name in dtypes}
        tensors |= {'"},\\ \né': torch.tensor(2.5), "empty": torch.zeros(0, 3)}
        theirs, one, folder = SCRATCH / "a.safetensors", SCRATCH / "b.safetensors", SCRATCH / "set"
        save_file(tensors, theirs)
        copy(theirs, one)
        torch.testing.assert_close(load_file(one), tensors, rtol=0, atol=0)
        copy(theirs, folder)
        files = json.loads((folder / "model.safetensors.index.json").read_text())["weight_map"]
        ours = {name: load_file(folder / file)[name] for name, file in files.items()}
        torch.testing.assert_close(ours, tensors, rtol=0, atol=0)

    def test_a_file_may_be_changed_and_saved_with_our_metadata(self):
        theirs, ours = SCRATCH / "c.safetensors", SCRATCH / "d.safetensors"
        save_file({"x": torch.ones(4)}, theirs)
        copy(theirs, ours)
        with safe_open(ours, "pt") as file:
            self.assertIn("gestalt_checksums", file.metadata())
            save_file({"x": file.get_tensor("x") * 2}, theirs, file.metadata())
        copy(theirs, ours)
        self.assertEqual(load_file(ours)["x"].tolist(), [2] * 4)

    def test_gpt_takes_a_stored_output_layer_only_if_it_is_tied(self):
        config = GPT2Config(vocab_size=256, n_positions=8, n_embd=8, n_layer=1, n_head=2)
        folder = SCRATCH / "tied"
        config.save_pretrained(folder)
        tensors = {name: t.clone() for name, t in GPT2LMHeadModel(config).state_dict().items()}
        flags = "--weights", folder, "--text", write_text(), "--steps=1", "--device=cpu", "--json"
        save_file(tensors, folder / "model.safetensors")
        succeed("gpt", *flags, ranks=2)
        tensors["lm_head.weight"][-1, -1] += 1
        save_file(tensors, folder / "model.safetensors")
        self.assertIn("lm_head.weight that differs", run("gpt", *flags, ranks=2).stderr)

    def test_transformers_and_gestalt_read_each_others_sets(self):
        torch.manual_seed(0)
        config = GPT2Config(vocab_size=50, n_positions=8, n_embd=128, n_layer=2, n_head=2)
        model = GPT2LMHeadModel(config)
        for parameter in model.parameters():
            parameter.data += 0.1 * torch.randn_like(parameter)
        theirs, ours = SCRATCH / "theirs", SCRATCH / "ours"
        model.bfloat16().save_pretrained(theirs, max_shard_size="300KB")
        check_logits(self, theirs, [3, 49, 0, 7])
        copy(theirs, ours)
        model.config.save_pretrained(ours)
        loaded = GPT2LMHeadModel.from_pretrained(ours, dtype=torch.bfloat16)
        torch.testing.assert_close(loaded.state_dict(), model.state_dict(), rtol=0, atol=0)

    def test_transformers_loads_what_gpt_has_trained(self):
        flags = "--text", write_text(), *"--steps 3 --batch 2 --context 8 --device cpu".split()
        for model in "tiny", "llama-tiny", "llama-tiny --experts=4":
            folder = SCRATCH / model
            succeed("gpt", *flags, "--model", *model.split(), "--export", folder)
            check_logits(self, folder, list(b"rank"))
            text = "".join(map(chr, range(1, 300)))
            self.assertEqual(
                AutoTokenizer.from_pretrained(folder).encode(text), list(text.encode())
            )

    def test_llamas_are_loaded_and_exported(self):
        sizes = {"vocab_size": 50, "hidden_size": 16, "intermediate_size": 24, "head_dim": 8}
        sizes |= {"num_hidden_layers": 2, "num_attention_heads": 4, "num_key_value_heads": 2}
        rope = {"rope_type": "llama3", "rope_theta": 100.0, "factor": 8.0, "low_freq_factor": 1.0}
        rope |= {"high_freq_factor": 4.0, "original_max_position_embeddings": 32}
        experts = {"num_experts": 4, "num_experts_per_tok": 3}
        for kind, settings in (
            ("llama", {"rope_parameters": rope, "tie_word_embeddings": True, "rms_norm_eps": 0.01}),
            ("qwen3_moe", experts | {"moe_intermediate_size": 8, "norm_topk_prob": True}),
        ):
            model = AutoModelForCausalLM.from_config(
                AutoConfig.for_model(kind, **sizes, **settings)
            )
            for parameter in model.parameters():
                parameter.data += 0.3 * torch.randn_like(parameter)
            theirs, ours = SCRATCH / kind, SCRATCH / f"{kind}-exported"
            model.save_pretrained(theirs, save_original_format=False)
            check_logits(self, theirs, [3, 49, 0, 7, 7, 20])
            flags = "--weights", theirs, "--export", ours, "--device=cpu"
            succeed("gpt", *flags, "--pp=2", ranks=2)
            loaded = AutoModelForCausalLM.from_pretrained(ours)
            torch.testing.assert_close(loaded.state_dict(), model.state_dict(), rtol=0, atol=0)
            self.assertEqual(loaded.config.rope_parameters, model.config.rope_parameters)
        model.save_pretrained(theirs)
        self.assertIn("stores each expert apart", run("gpt", *flags).stderr)
        model.config.attention_bias = True
        model.config.save_pretrained(theirs)
        self.assertIn('sets "attention_bias" to true', run("gpt", *flags).stderr)


class RealGpt2(unittest.TestCase):
    def test_logits(self):
        check_logits(self, Path(REAL_GPT2).parent, [464, 3139, 286, 4881, 318, 6342, 13, 50256])


main()
