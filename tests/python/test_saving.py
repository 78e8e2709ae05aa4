"""Saving and loading, and what llama.py makes of a model that contradicts itself."""

import json
import runpy
from pathlib import Path

import pytest

import gestalt as flow

LLAMA = runpy.run_path(str(Path(__file__).parents[2] / "examples/python/llama.py"))
CONFIG = {"model_type": "llama", "vocab_size": 5, "hidden_size": 4, "intermediate_size": 4}
CONFIG |= {"num_hidden_layers": 1, "num_attention_heads": 1, "rms_norm_eps": 1e-6}


def test_a_damaged_file_changes_nothing(tmp_path):
    path, x = tmp_path / "x.safetensors", flow.zeros(4)
    flow.save({"x": flow.full((4,), 0.5)}, path)
    path.write_bytes(path.read_bytes()[:-1] + b"\x7f")
    for load in flow.load, lambda path: flow.load_into({"x": x}, path):
        with pytest.raises(flow.Error, match="x.safetensors is damaged"):
            load(path)
    assert x.tolist() == [0] * 4


def test_a_folder_keeps_its_last_saves(tmp_path):
    for value in range(4):
        flow.save({"x": flow.tensor(value)}, tmp_path, global_dst_rank=0, keep=2)
    kept = {path.name: flow.load(path)["x"].item() for path in tmp_path.glob("*.json")}
    assert kept == {"save3.index.json": 2, "model.safetensors.index.json": 3}
    with pytest.raises(flow.Error, match="only a folder can keep"):
        flow.save({"x": flow.ones(1)}, tmp_path / "x.safetensors", keep=2)
    with pytest.raises(ValueError, match="at least 1"):
        flow.save({}, tmp_path, keep=0)


def read_config(folder, **settings):
    (folder / "config.json").write_text(json.dumps(CONFIG | settings))
    return LLAMA["read_config"](folder)


def test_llama_refuses_two_accounts_of_its_rotation(tmp_path):
    plain = {"rope_type": "default", "rope_theta": 500.0}
    for scaling in None, plain:
        config = read_config(tmp_path, rope_parameters=plain, rope_scaling=scaling)
        assert config["rope_theta"] == 500
    for scaling in {"rope_type": "linear", "factor": 2.0}, {"rope_type": "default"}:
        with pytest.raises(ValueError, match="rope_scaling and rope_parameters disagree"):
            read_config(tmp_path, rope_parameters=plain, rope_scaling=scaling)


def test_llama_exports_its_chat_templates(tmp_path):
    names = "chat_template.jinja", "additional_chat_templates/tools.jinja", "tokenizer.json"
    for name in names:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(name)
    LLAMA["export"](LLAMA["Llama"](read_config(tmp_path)), tmp_path, tmp_path / "out")
    assert tuple((tmp_path / "out" / name).read_text() for name in names) == names


def test_the_names_of_a_compiled_model_are_found_in_a_variant(tmp_path):
    flow.save({"_orig_mod.x": flow.ones(2)}, tmp_path / "model.fp16.safetensors")
    flow.load_into({"x": (x := flow.zeros(2))}, tmp_path)
    assert x.tolist() == [1, 1]


def test_llama_refuses_to_tie_an_output_layer_of_its_own(tmp_path):
    def build(tied):
        return LLAMA["Llama"](read_config(tmp_path, tie_word_embeddings=tied))

    tied, untied = build(True), build(False)
    for stored in dict(tied.named_parameters()), tied.state_dict():
        flow.save(stored, tmp_path / "model.safetensors")
        LLAMA["load_weights"](model := build(True), tmp_path)
        assert model.lm_head.weight.tolist() == tied.lm_head.weight.tolist()
    flow.save(untied.state_dict(), tmp_path / "model.safetensors")
    with pytest.raises(ValueError, match="Set tie_word_embeddings to false"):
        LLAMA["load_weights"](build(True), tmp_path)
    LLAMA["load_weights"](model := build(False), tmp_path)
    assert model.lm_head.weight.tolist() == untied.lm_head.weight.tolist()
