"""Programs that were compiled against a release do with today's library what they did with its."""

import json
import random
import shutil

import pytest
from commands import BUILD, ROOT, succeed

from tests.programs.noisy_png import png

GPT = "--steps 8 --batch 6 --context 8 --lr 3e-4 --seed 7 --dropout 0.1 --micro-batches 2"
RESNET = "--steps 3 --batch 5 --size 40 --lr 1e-4 --seed 3 --optimizer sgd"


def losses(program, *flags, **launch):
    lines = succeed(program, "--json", "--autocast=off", *flags, **launch).splitlines()
    return {row["step"]: row["loss"] for row in map(json.loads, lines)}


def exports(build):
    table = succeed("nm", "--dynamic", "--defined-only", build / "lib/libgestalt.so")
    return {line.split()[-1] for line in table.splitlines()}


def test_every_symbol_is_still_exported(released):
    assert "gt_init" in exports(released)
    assert exports(released) - exports(BUILD) == set()


def test_each_program_loads_the_library_that_it_is_given(released):
    """Without this, the tests below could be comparing a library with itself."""
    for program in (released / "bin").iterdir():
        for build in released, BUILD:
            assert f"=> {build}/lib/libgestalt.so" in succeed("ldd", program, library=build)


def test_the_examples_compile_against_todays_headers(source):
    folders = "-I", ROOT / "include", "-I", source
    files = (source / "examples").rglob("*.c")
    succeed("cc", "-std=c17", "-D_GNU_SOURCE", "-Werror", "-fsyntax-only", *folders, *files)


@pytest.mark.parametrize("ranks", [1, 3])
@pytest.mark.parametrize(("name", "result"), [("autocast", "92"), ("custom_op", "3866")])
def test_a_small_example_prints_the_same(released, name, result, ranks):
    then, now = (
        succeed(released / "bin" / name, ranks=ranks, library=build) for build in (released, BUILD)
    )
    assert result in then
    assert now == then


def test_the_readme_sample_has_the_same_losses(released):
    def run(**launch):
        lines = succeed(released / "bin/readme", **launch).splitlines()
        return [float(line.removeprefix("loss ")) for line in lines]

    then = run(library=released)
    assert len(then) == 100
    for ranks in 1, 3:
        assert run(ranks=ranks, library=BUILD) == pytest.approx(then, rel=2**-8)  # it uses bf16


@pytest.fixture(scope="session")
def gpt_flags(source):
    return ["--text", source / "LICENSE", *GPT.split()]


@pytest.fixture(scope="session")
def gpt_losses(released, gpt_flags):
    """Of an unbroken run, with the released program and the released library."""
    then = losses(released / "bin/gpt", *gpt_flags, library=released)
    assert list(then) == list(range(1, 9)) and then[8] < then[1] - 0.3
    return then


@pytest.mark.parametrize(
    ("ranks", "mix"), [(1, ""), (3, "--zero 3 --graph"), (4, "--tp 2 --sp --pp 2")]
)
def test_gpt_has_the_same_losses(released, gpt_flags, gpt_losses, ranks, mix):
    now = losses(released / "bin/gpt", *gpt_flags, *mix.split(), ranks=ranks, library=BUILD)
    assert now == pytest.approx(gpt_losses, abs=1e-4)


def test_a_released_checkpoint_resumes(released, gpt_flags, gpt_losses, tmp_path):
    old, new = released / "bin/gpt", BUILD / "bin/gpt"
    saving = "--checkpoint", tmp_path / "saved", *"--stop-after 3 --tp 2 --zero 1".split()
    first = losses(old, *gpt_flags, *saving, ranks=4, library=released)
    assert list(first) == [1, 2, 3]
    unbroken = losses(new, *gpt_flags)
    assert unbroken == pytest.approx(gpt_losses, abs=1e-4)
    for case, (program, ranks) in enumerate([(new, 1), (new, 2), (old, 1)]):
        copy = shutil.copytree(tmp_path / "saved", tmp_path / str(case))
        resuming = "--checkpoint", copy, "--resume"
        rest = losses(program, *gpt_flags, *resuming, ranks=ranks, library=BUILD)
        assert list(rest) == [4, 5, 6, 7, 8]
        assert first | rest == pytest.approx(unbroken, abs=1e-4)


def test_resnet_has_the_same_losses(released, tmp_path):
    generator = random.Random(0)
    for number in range(15):
        path = tmp_path / f"class{number % 3}/{number}.png"
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(png(number % 3, generator))
    command = released / "bin/resnet", "--images", tmp_path, *RESNET.split()
    then = losses(*command, library=released)
    assert list(then) == [1, 2, 3]
    for ranks in 1, 2:
        assert losses(*command, ranks=ranks, library=BUILD) == pytest.approx(then, abs=1e-4)
