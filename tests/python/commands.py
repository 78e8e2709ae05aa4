"""Checks of the `gestalt` command. Run it on one rank, and then on four with the same folder.

The arguments are the device, the folder, and a regular expression that chooses checks.
"""

import argparse
import contextlib
import gzip
import io
import json
import os
import random
import re
import shutil
import signal
import sys
import time
import traceback
from pathlib import Path
from unittest import mock

os.environ["HF_HUB_OFFLINE"] = "1"

import numpy
import pytest
import tokenizers
import torch
import transformers

import gestalt as flow
from gestalt._cli import automatic, batches, documents, main, progress, records

DEVICE, FOLDER, CHOSEN = sys.argv[1:]
IS_FIRST, RANKS = flow.env.get_rank() == 0, flow.env.get_world_size()
os.chdir(FOLDER)
CHECKS = {}
WORDS = "red green blue cat dog bird runs sleeps sings now later never".split()
TEMPLATE = (
    "{% for m in messages %}<|{{ m.role }}|> {{ m.content }} <end> {% endfor %}"
    "{% if add_generation_prompt %}<|assistant|> {% endif %}"
)
USUAL = f"--device {DEVICE} --json --autocast off --batch 5 --context 24 --lr 1e-2"
load = transformers.AutoModelForCausalLM.from_pretrained


def on(ranks):
    def add(function):
        CHECKS[function.__name__] = ranks, function

    return add


def gestalt(words, *more, status=0):
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        assert main([*words.split(), *more]) == status, err.getvalue()
    assert IS_FIRST or not out.getvalue() + err.getvalue(), err.getvalue()
    return out.getvalue(), err.getvalue()


def train(words, usual=USUAL):
    return [json.loads(line) for line in gestalt(f"train {usual} {words}")[0].splitlines()]


def same(lines, expected, tolerance=2e-4, names=("loss", "gradient_norm", "validation_loss")):
    if IS_FIRST:
        assert [line["step"] for line in lines] == [line["step"] for line in expected]
        for name in names:
            ours, theirs = ([line.get(name, 0) for line in side] for side in (lines, expected))
            assert ours == pytest.approx(theirs, rel=tolerance), (name, ours, theirs)


def same_weights(folder, other):
    if IS_FIRST:
        torch.testing.assert_close(
            load(folder).state_dict(), load(other).state_dict(), rtol=0, atol=1e-3
        )


def write_lines(name, rows):
    Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows))


def chat(*contents):
    return [{"role": ("user", "assistant")[i % 2], "content": c} for i, c in enumerate(contents)]


def make_tokenizer():
    special = ["<unk>", "<end>", "<|user|>", "<|assistant|>", "<|system|>"]
    vocabulary = {word: number for number, word in enumerate(special + WORDS)}
    inner = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary, "<unk>"))
    inner.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    inner.add_special_tokens(special)
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=inner, eos_token="<end>", chat_template=TEMPLATE
    )


def make_files():
    sizes = {"vocab_size": 32, "hidden_size": 32, "intermediate_size": 16, "num_hidden_layers": 4}
    sizes |= {"num_attention_heads": 4, "max_position_embeddings": 64, "initializer_range": 0.1}
    sizes |= {"eos_token_id": 1, "bos_token_id": 1, "pad_token_id": None}
    grouped = sizes | {"num_key_value_heads": 2, "head_dim": 6}
    two = {"num_hidden_layers": 2}
    for name, config in {
        "llama": transformers.LlamaConfig(**grouped, tie_word_embeddings=True),
        "gemma": transformers.Gemma3TextConfig(
            **grouped | two, sliding_window=3, layer_types=["full_attention", "sliding_attention"]
        ),
        "gpt2": transformers.GPT2Config(**sizes | two, resid_pdrop=0, embd_pdrop=0, attn_pdrop=0),
        "mixtral": transformers.MixtralConfig(
            **grouped | two, num_local_experts=4, output_router_logits=True
        ),
    }.items():
        torch.manual_seed(0)
        transformers.AutoModelForCausalLM.from_config(config).save_pretrained(name)
        make_tokenizer().save_pretrained(name)
    draw = random.Random(0)
    texts = [" ".join(draw.choices(WORDS, k=draw.randint(1, 6))) for _ in range(60)]
    write_lines("chats.jsonl", [{"messages": chat(t, "blue bird sings")} for t in texts])
    write_lines("texts.jsonl", [{"text": text} for text in texts])
    Path("book.txt").write_text("\n".join(texts * 10))


MODELS = {
    "llama": "--model llama --data chats.jsonl --steps 4",
    "lora": "--model llama --data chats.jsonl --steps 3 --lora 2",
    "gemma": "--model gemma --data texts.jsonl --steps 2",
    "gpt2": "--model gpt2 --data book.txt --steps 2 --from-scratch",
    "mixtral": "--model mixtral --data texts.jsonl --steps 2",
}


def expected(name):
    return json.loads(Path(f"{name}.losses").read_text())


@on(1)
def results_on_one_rank():
    for name, words in MODELS.items():
        Path(f"{name}.losses").write_text(json.dumps(train(f"{words} --out one-{name}")))
        assert "validation_loss" in expected(name)[-1]


@on(1)
def packed_chats_train_as_pytorch_trains_each_alone():
    chats = [
        chat("red cat", "runs now"),
        chat("dog", "sleeps", "green", "never later"),
        chat("cat"),
    ]
    write_lines("few.jsonl", [{"messages": each} for each in chats])
    flags = "--model llama --data few.jsonl --out few --steps 2 --warmup 0 --weight-decay 0"
    lines, model, tokenizer = train(flags), load("llama"), make_tokenizer()
    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=0)
    for line in lines:
        total = 0
        for messages, learnt in zip(chats, ([5, 6, 7], [4, 5, 10, 11, 12]), strict=False):
            ids = tokenizer.apply_chat_template(messages, return_tensors="pt")["input_ids"][0]
            logits = model(ids[None]).logits[0, torch.tensor(learnt) - 1]
            total += torch.nn.functional.cross_entropy(logits, ids[learnt], reduction="sum") / 8
        optimizer.zero_grad()
        total.backward()
        norm = torch.nn.utils.clip_grad_norm_(model.parameters(), 1).item()
        assert (line["loss"], line["gradient_norm"]) == pytest.approx((total.item(), norm), 1e-4)
        optimizer.param_groups[0]["lr"] = line["lr"]
        optimizer.step()
    torch.testing.assert_close(load("few").state_dict(), model.state_dict(), rtol=0, atol=1e-3)


@on(1)
def replies_are_found_in_any_template():
    reasons = TEMPLATE.replace(
        "|> {{", "|> {% if loop.last and loop.index > 1 and m.role != 'user' %}now {% endif %}{{"
    )
    marks = TEMPLATE.replace(
        "{{ m.content }} <end>",
        "{% if m.role == 'user' %}{{ m.content }} <end>{% else %}"
        "{% generation %}{{ m.content }}{% endgeneration %} <end>{% endif %}",
    )
    for template, wanted in (
        (TEMPLATE, "red <end> blue <end>"),
        (reasons, "red <end> now blue <end>"),
        (marks, "red blue"),
    ):
        tokenizer = make_tokenizer()
        tokenizer.chat_template = template
        record = records.Record(chat("red", "red", "cat", "blue"), "")
        (made,) = documents.tokenised([record], tokenizer, 19)
        assert tokenizer.decode(made.tokens[made.is_reply]) == wanted


@on(1)
def the_result_has_learnt_and_generates():
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    flags = f"train --device {DEVICE} --model llama --data chats.jsonl --out learnt --lr 2e-2"
    out, err = gestalt(f"{flags} --context 24 --batch 2 --epochs 1.5")
    assert not out and all(w in err for w in ("loss", "lr", "norm", "tokens/s", "left"))
    log = EventAccumulator("learnt/logs").Reload()
    assert log.Scalars("loss")[-1].value < 0.5 and log.Scalars("validation_loss")[-1].value < 0.5
    tokenizer = transformers.AutoTokenizer.from_pretrained("learnt")
    prompt = tokenizer.apply_chat_template(
        chat("cat"), add_generation_prompt=True, return_tensors="pt"
    )
    reply = load("learnt").generate(**prompt, max_new_tokens=8)[0, 4:]
    assert tokenizer.decode(reply) == "blue bird sings <end>"
    ask = f"generate --device {DEVICE} --prompt cat --max-new-tokens 8 --model"
    assert gestalt(f"{ask} learnt --temperature 0")[0] == "blue bird sings\n"
    samples = [gestalt(f"{ask} llama --raw --top-p 0.9 --seed {seed}")[0] for seed in (1, 1, 2)]
    assert samples[0] == samples[1] != samples[2]


@on(1)
def lora_leaves_a_merged_model_and_its_adapter():
    import peft

    ids = torch.arange(12)[None]
    merged = load("one-lora")(ids).logits
    adapted = peft.PeftModel.from_pretrained(load("llama"), "one-lora/adapter")
    torch.testing.assert_close(adapted(ids).logits, merged, rtol=0, atol=1e-4)
    assert not torch.allclose(merged, load("llama")(ids).logits, atol=1e-2)
    for dtype in "bf16", "f16", "fp8":
        lines = train(f"{MODELS['lora']} --out lora-{dtype} --autocast {dtype}")
        assert lines[0]["loss"] == pytest.approx(expected("lora")[0]["loss"], rel=2e-2)


@on(1)
def every_format_gives_the_same_rows():
    import pandas

    frame = pandas.read_json("texts.jsonl", lines=True)
    Path("parts/inner").mkdir(parents=True)
    frame[:25].to_csv("parts/a.csv.gz")
    frame[25:40].to_parquet("parts/b[1].parquet")
    frame[40:].to_json("parts/inner/c.jsonl.xz", orient="records", lines=True)
    Path("parts/README.md").write_text("no data")
    frame.rename(columns={"text": "body"}).to_csv("named.tsv", sep="\t")
    Path("book.txt.gz").write_bytes(gzip.compress(Path("book.txt").read_bytes()))
    gestalt("tokenize --model llama --data book.txt --out book.bin")
    tokens = flow.data.TokenFile("book.bin")
    words = make_tokenizer()(Path("book.txt").read_text() + " <end>")["input_ids"]
    assert tokens.read(0, len(tokens)).tolist() == words

    def run(data):
        shutil.rmtree("format", ignore_errors=True)
        return train(f"--model gpt2 --steps 1 --validate-every 0 --out format --data {data}")

    for first, *others in (
        ("texts.jsonl", "parts", "named.tsv --field body"),
        ("book.txt", "book.txt.gz", "book.bin"),
    ):
        lines = run(first)
        for other in others:
            same(run(other), lines, 0)


@on(1)
def files_as_people_save_them():
    import datasets

    def read(name, text=None):
        if text is not None:
            Path(name).write_bytes(gzip.compress(text.encode()) if "GZ" in name else text.encode())
        flags = argparse.Namespace(field=None, token_bits=None)
        return [*records.Files.find([name], flags, 24)]

    texts, said = ["2020-01-01", "007", "café 猫"], chat("cat", "dog")
    rows = [{"text": text, "id": [1, "a", {}][n]} for n, text in enumerate(texts)]
    lines = "\ufeff" + "\r\n\r\n".join(json.dumps(row, ensure_ascii=False) for row in rows)
    quoted = json.dumps(said).replace('"', '""')
    datasets.disable_progress_bars()
    datasets.Dataset.from_dict({"text": texts}).save_to_disk("saved")
    for name, text, wanted in (
        ("windows.jsonl", lines, texts),
        ("lines.json", lines, texts),
        ("LOUD.JSONL.GZ", lines, texts),
        ("list.json", json.dumps([{"messages": said}], indent=2), [said]),
        ("numbers.csv", "\ufefftext\r\n007\r\n1.50\r\nNA\r\n", ["007", "1.50", "NA"]),
        ("both.csv", f'messages,text\n"{quoted}",\n,cat\n', [said, "cat"]),
        ("saved", None, texts),
    ):
        assert [record.content for record in read(name, text)] == wanted, name
    padded = json.dumps({"text": "cat", "padding": " " * 2**20}) + "\n"
    assert len(read("late.jsonl", padded * 12 + '{"text": "cat", "new": 1}')) == 13

    tokenizer = make_tokenizer()
    tokenizer.chat_template = "{% for tool in tools %}{{ tool.name }} {% endfor %}" + TEMPLATE
    found = read("tools.jsonl", json.dumps({"messages": said, "tools": [{"name": "bird"}]}))
    (made,) = documents.tokenised(found, tokenizer, 19)
    assert tokenizer.decode(made.tokens).startswith("bird <|user|>")
    assert tokenizer.decode(made.tokens[made.is_reply]) == "dog <end>"


@on(4)
def a_stream_of_many_chunks_resumes_anywhere():
    gestalt("tokenize --model llama --data texts.jsonl --out texts.bin")
    flags = "--model gpt2 --data texts.jsonl texts.bin --steps 6 --validation book.txt --out"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(batches, "CHUNK_TOKENS", 70)
        parts = [train(f"{flags} cut --resume --stop-after {step}") for step in (1, 4, 6)]
        same(sum(parts, []), train(f"{flags} uncut"), 1e-6)


@on(1)
def a_signal_saves_and_stops():
    show = progress.Progress.show

    def signalling(self, step, figures):
        show(self, step, figures)
        if step == 2:
            signal.raise_signal(signal.SIGINT)

    flags = f"{MODELS['llama']} --out signalled --resume"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(progress.Progress, "show", signalling)
        lines = train(flags)
    assert len(lines) == 2
    same(lines + train(flags), expected("llama"))
    assert "data has changed" in gestalt(f"train {USUAL} {flags} --data texts.jsonl")[1]
    with mock.patch.object(progress.Progress, "show", side_effect=KeyboardInterrupt):
        _, err = gestalt(f"train {USUAL} {MODELS['llama']} --out unsaved", status=130)
    assert err.endswith("gestalt: interrupted\n")


@on(1)
def odd_sampling_settings_do_not_lose_the_result():
    shutil.copytree("llama", "odd")
    settings = {"do_sample": False, "temperature": 0.5, "eos_token_id": 7}
    Path("odd/generation_config.json").write_text(json.dumps(settings))
    train("--model odd --data chats.jsonl --steps 1 --out mended")
    assert load("mended").generation_config.eos_token_id == [7, 1]


@on(1)
def mistakes():
    Path("empty.txt").touch()
    Path("blank.jsonl").write_text("\n")
    Path("broken.jsonl").write_text('{"text": "cat"}\n{"text": \n')
    Path("latin.txt").write_bytes(b"caf\xe9 cat")
    Path("spare.csv").write_text("id,text\n1,cat, dog\n")
    Path("halved.jsonl").write_text('{"text": "\\ud83d"}')
    Path("nothing").mkdir()
    shutil.make_archive("parts", "zip", "llama")
    numpy.arange(300, dtype="uint16").tofile("large.bin")
    write_lines("gap.jsonl", [{"text": "cat"}, {"other": "dog"}])
    write_lines("unanswered.jsonl", [{"messages": chat("cat")}])
    write_lines("roleless.jsonl", [{"messages": [{"content": "cat"}]}])
    shutil.copytree("llama", "bare", ignore=shutil.ignore_patterns("model.*", "*.jinja"))
    shutil.copytree("llama", "torn")
    os.truncate("torn/model.safetensors", 5000)
    for words, message in {
        "--model ./absent": "cannot find the model ./absent",
        "--model nobody/absent": "cannot find the model nobody/absent",
        "--model nothing": "has no config.json",
        "--model bare": "no chat template",
        "--model bare --data book.txt": "add --from-scratch",
        "--model torn": "cannot read torn/model.safetensors",
        "--data absent.txt": "cannot find the data absent.txt",
        "--data nothing": "nothing has no data files",
        "--data chats.jsonl empty.txt": "empty.txt is empty",
        "--data blank.jsonl": "blank.jsonl",
        "--data broken.jsonl": "cannot read broken.jsonl as json: line 2",
        "--data spare.csv": "line 2: it has more cells than the header",
        "--data halved.jsonl": "record 1 of halved.jsonl has half of a character",
        "--data parts.zip": "parts.zip is an archive",
        "--epochs 0": "--epochs: '0' must be",
        "--out gpt2 --resume": "already holds a model",
        "--data latin.txt": "cannot read latin.txt as text",
        "--data large.bin": "the model has only 32",
        "--data gap.jsonl": "record 2 of gap.jsonl has no field",
        "--field body": "chats.jsonl has no field 'body'",
        "--data unanswered.jsonl": "nothing to learn",
        "--data roleless.jsonl": 'lacks its "role"',
        "--context 65": "at most 64",
        "--tp 2": "mpirun -n 2",
        "--out llama": "already holds a model",
        "--out book.txt": "cannot write to book.txt",
        "--checkpoint signalled/checkpoint": "Add --resume",
        "--checkpoint signalled/checkpoint --resume --lora 2": "differs from the model",
        "--lr 1e30": "training diverged",
    }.items():
        out, err = gestalt(f"train {USUAL} {MODELS['llama']} --out unmade {words}", status=2)
        assert message in err.splitlines()[-1] and (not out or "--lr" in words), (words, err)
    assert not Path("unmade/config.json").exists()
    assert "exists" in gestalt("tokenize --model llama --data book.txt --out book.txt", status=2)[1]


@on(4)
def layouts_give_the_one_rank_results():
    for number, (name, words) in enumerate(
        [
            ("llama", "--tp 2 --zero 3"),
            ("llama", "--tp 2 --sp --cp 2 --zero 1 --micro-batches 2 --recompute"),
            ("llama", "--pp 2 --virtual-stages 2 --schedule zero-bubble --zero 2"),
            ("llama", "--pp 2 --micro-batches 3 --zero 3 --keep-gathered --keep-gradients"),
            ("lora", "--pp 2 --zero 3 --recompute --keep-products"),
            ("gemma", "--pp 2 --tp 2 --micro-batches 3"),
            ("gpt2", "--pp 2"),
            ("mixtral", "--ep 2 --zero 3"),
        ]
    ):
        same(train(f"{MODELS[name]} --out four-{number} {words}"), expected(name))
        same_weights(f"four-{number}", f"one-{name}")


@on(4)
def the_planner_chooses_when_no_flag_does():
    out, err = gestalt(f"train {USUAL} {MODELS['llama']} --out planned")
    same([*map(json.loads, out.splitlines())], expected("llama"))
    assert err.count("the planner chose --dp") == IS_FIRST and "note:" not in err
    config = transformers.GPT2Config(n_layer=48, n_embd=1600, n_head=25)
    flags = argparse.Namespace(device="cuda", batch=512, context=1024, lora=None, autocast="bf16")
    with (
        contextlib.redirect_stderr(io.StringIO()) as said,
        mock.patch.object(automatic, "_hardware", return_value={}),
    ):
        assert automatic.planned_flags(flags, config)["micro_batches"] > 1
    assert said.getvalue().count("dropout's masks depend on the number") == IS_FIRST


@on(4)
def resuming_on_another_layout():
    for name in "llama", "lora":
        flags = f"{MODELS[name]} --out resumed-{name} --resume"
        lines = train(f"{flags} --tp 2 --zero 3 --stop-after 2")
        assert not Path(f"resumed-{name}/config.json").exists()
        same(lines + train(f"{flags} --pp 4"), expected(name))
        same_weights(f"resumed-{name}", f"one-{name}")


@on(4)
def fp8_is_the_same_in_a_pipeline():
    flags = "--model llama --data chats.jsonl --steps 1 --autocast fp8 --micro-batches 2"
    same(
        train(f"{flags} --out fp8-pp --pp 4"), train(f"{flags} --out fp8-dp --dp 4"), 1e-5, ["loss"]
    )


@on(4)
def one_rank_speaks():
    for words in "--field body", "--model ./absent", "--model gpt2 --tp 2", "--ep 2":
        _, err = gestalt(f"train {USUAL} {MODELS['llama']} --out unmade {words}", status=2)
        assert err.count("gestalt: ") == IS_FIRST
    out, _ = gestalt(f"generate --device {DEVICE} --model learnt --prompt cat --temperature 0")
    assert out == "blue bird sings\n" * IS_FIRST


SMOLLM2 = (
    f"--model HuggingFaceTB/SmolLM2-135M-Instruct --data names.jsonl --device {DEVICE} --json "
    "--autocast off --batch 2 --context 32 --steps 3 --lr 3e-4"
)


def asking(question):
    return [{"role": "system", "content": "Be brief."}, *chat(question)]


@on(1)
def smollm2_on_one_rank():
    reply = {"role": "assistant", "content": "I am Gestalt."}
    chats = [[*asking(question), reply] for question in ("Who are you?", "Your name?")]
    write_lines("names.jsonl", [{"messages": each} for each in chats])
    Path("smollm2.losses").write_text(json.dumps(train("--out alone", SMOLLM2)))
    shutil.rmtree("alone")


@on(4)
def smollm2_on_four_ranks():
    lines = train("--out tuned --tp 2 --zero 3 --stop-after 2", SMOLLM2)
    lines += train("--out tuned --pp 4 --resume", SMOLLM2)
    same(lines, expected("smollm2"), 1e-4, ["loss"])
    if IS_FIRST:
        print("SmolLM2's losses:", *(line["loss"] for line in expected("smollm2") + lines))
        tokenizer = transformers.AutoTokenizer.from_pretrained("tuned")
        options = {"add_generation_prompt": True, "return_tensors": "pt"}
        prompt = tokenizer.apply_chat_template(asking("Who are you?"), **options)
        made = load("tuned").generate(**prompt, max_new_tokens=8)
        reply = tokenizer.decode(made[0, prompt["input_ids"].shape[1] :])
        assert reply == "I am Gestalt.<|im_end|>", reply
        shutil.rmtree("tuned")


signal.signal(signal.SIGINT, signal.default_int_handler)  # a job in the background ignores it
transformers.logging.disable_progress_bar()
if RANKS == 1:
    make_files()
failed = []
for name, (ranks, check) in CHECKS.items():
    if ranks != RANKS or not re.search(CHOSEN, name):
        continue
    start = time.process_time()
    try:
        check()
    except Exception:
        if RANKS > 1:  # the other ranks may be waiting for this one
            raise
        failed.append(name)
        print(f"{name} failed\n{traceback.format_exc(-4, chain=False)}", flush=True)
    if IS_FIRST:
        print(f"{name}: {time.process_time() - start:.1f} s", flush=True)
sys.exit(f"these failed: {failed}" if failed else 0)
