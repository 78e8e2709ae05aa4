"""Predicting the time and memory of a step, and choosing a layout by them. None needs a GPU."""

from gestalt.planning._layouts import (
    Parallelism as Parallelism,
    Transformer as Transformer,
    rank_layouts as rank_layouts,
)
from gestalt.planning._plan_file import LayoutPlan as LayoutPlan
from gestalt.planning._splits import find_plan as find_plan
from gestalt.planning._trial import Prediction as Prediction, predict as predict
