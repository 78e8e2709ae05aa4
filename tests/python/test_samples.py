"""Runs the samples of the README and the tutorial, and checks what they show.

A page's Python blocks make one program, and its C blocks another. Each command of a `console` block
is run as it is written, and must print the lines below it. A `text` block is part of what one of
them prints. The pictures are the drawings of the Python program on the most ranks, and with
GESTALT_WRITE_DOCS set, this writes them. A `sh` block is not run, since it builds or downloads.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import LAUNCH_SETTINGS

import gestalt

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(gestalt.__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/tutorial/*.md"))]
MEASURE = re.compile(r"\d+[.,][\d,]+|\d+(?=%)")

SAVE_DRAWINGS = """
import itertools, gestalt
def show_and_save(tensor, show=gestalt.show_layout, numbers=itertools.count()):
    show(tensor)
    show(tensor, svg=f"drawing-{next(numbers)}-of-{gestalt.env.get_world_size()}-ranks.svg")
gestalt.show_layout = show_and_save
"""


def blocks(text, language):
    return re.findall(rf"^```{language}\n(.*?)^```$", text, re.DOTALL | re.MULTILINE)


def agrees(shown, printed):
    """A loss or a prediction may be off by one in its last place, or by 1%. The rest is exact."""
    a, b = ([int(re.sub(r"\D", "", n)) for n in MEASURE.findall(s)] for s in (shown, printed))
    same_words = MEASURE.sub("#", shown).split() == MEASURE.sub("#", printed).split()
    return same_words and a == pytest.approx(b, abs=1, rel=0.01)


def contains(output, lines):
    rest = iter(output.splitlines())
    return all(any(agrees(line, printed) for printed in rest) for line in lines)


def run(command, folder):
    settings = LAUNCH_SETTINGS | {"CUDA_VISIBLE_DEVICES": ""}
    settings["PATH"] = f"{folder / 'bin'}:{os.environ['PATH']}"
    done = subprocess.run(
        ["bash", "-c", f"{{ {command}\n}} 2>&1"],
        cwd=folder,
        env=os.environ | settings,
        stdout=subprocess.PIPE,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, f"{command}\n{done.stdout}"
    return done.stdout


@pytest.fixture
def checkout(tmp_path):
    """Stands for the root of the repository, with the library built and the package installed."""
    (tmp_path / "include").symlink_to(ROOT / "include")
    (tmp_path / "build").symlink_to(BUILD)
    (tmp_path / "bin").mkdir()
    for name, arguments in ("python", ""), ("gestalt", "-m gestalt"):
        (tmp_path / "bin" / name).write_text(f'#!/bin/sh\nexec "{sys.executable}" {arguments} "$@"')
        (tmp_path / "bin" / name).chmod(0o755)
    return tmp_path


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_a_page_shows_what_its_samples_print(page, checkout):
    text = page.read_text()
    session = "".join(blocks(text, "console"))
    for language, suffix, prelude in ("python", "py", SAVE_DRAWINGS), ("c", "c", ""):
        if source := blocks(text, language):
            (name,) = set(re.findall(rf"\b\w+\.{suffix}\b", session))
            (checkout / name).write_text("\n".join([prelude, *source]))

    outputs = []
    for step in re.split(r"^\$ ", session, flags=re.MULTILINE)[1:]:
        command, *shown = step.splitlines()
        outputs.append(run(command, checkout))
        assert contains(outputs[-1], shown), f"{command} printed:\n{outputs[-1]}"
    assert outputs
    for block in blocks(text, "text"):
        assert any(contains(output, block.splitlines()) for output in outputs), "\n".join(outputs)

    if page.parent.name == "tutorial":
        ranks = max(map(int, re.findall(r"mpirun -n (\d+)", session)), default=1)
        drawings = sorted(checkout.glob(f"drawing-*-of-{ranks}-ranks.svg"))
        pictures = re.findall(r"^!\[.*\]\((.*)\)$", text, re.MULTILINE)
        for drawing, picture in zip(drawings, pictures, strict=True):
            if "GESTALT_WRITE_DOCS" in os.environ:
                (page.parent / picture).write_text(drawing.read_text())
            assert (page.parent / picture).read_text() == drawing.read_text(), picture


def test_the_readme_shows_programs_that_learn():
    """The test above holds the programs to these figures. A guess is right once in eight."""
    session = "".join(blocks(PAGES[0].read_text(), "console"))
    assert float(re.search(r"^accuracy (.*)", session, re.MULTILINE)[1]) > 0.9
    first, last = map(float, re.findall(r"^loss (.*)", session, re.MULTILINE))
    assert last < first / 5
