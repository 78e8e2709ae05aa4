"""Drawings of layouts and tables of plans. tests/nn/show.c checks their contents on four ranks."""

import sys
from types import SimpleNamespace
from xml.etree import ElementTree

import gestalt as flow
from gestalt import nn


def split_tensor():
    return flow.zeros(3, 4, placement=flow.placement.all("cpu"), sbp=flow.sbp.split(0))


def test_a_layout_is_printed_or_written(capsys, tmp_path):
    flow.show_layout(split_tensor())
    assert "| rank 0     |\n| [0:3, 0:4] |" in capsys.readouterr().out
    flow.show_layout(flow.zeros(2), svg=tmp_path / "local.svg")
    texts = [each.text for each in ElementTree.parse(tmp_path / "local.svg").iter()]
    assert texts[-2:] == ["this rank", "[0:2]"] and not capsys.readouterr().out


def test_a_notebook_gets_the_picture(capsys, monkeypatch):
    shown = []
    ipython = SimpleNamespace(
        get_ipython=lambda: SimpleNamespace(kernel=None),
        display=SimpleNamespace(display=lambda data, raw: shown.append(data)),
    )
    monkeypatch.setitem(sys.modules, "IPython", ipython)
    flow.show_layout(split_tensor())
    assert ">rank 0<" in shown[0]["image/svg+xml"] and not capsys.readouterr().out


def test_a_plan_lists_a_tied_weight_once(capsys):
    with flow.device("meta"):
        model = nn.Sequential(nn.Embedding(64, 8), nn.Linear(8, 64))
    model[1].weight = model[0].weight
    flow.show_plan(model)
    assert "576 elements take 2.25 KiB" in capsys.readouterr().out
    flow.parallelize(model, flow.placement.all("cpu"), {"*.weight": flow.sbp.split(1)})
    flow.show_plan(model)
    lines = [line.split() for line in capsys.readouterr().out.splitlines()[2:-1]]
    assert lines == [
        "0.weight [64, 8] f32 S(1) 2.00 KiB".split(),
        "1.bias [64] f32 B 256 B".split(),
    ]
