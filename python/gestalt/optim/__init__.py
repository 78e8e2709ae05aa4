"""Optimisers. A built-in one's step is one fused update, which then drops the gradients."""

from gestalt.optim import lr_scheduler
from gestalt.optim._optimizer import Optimizer
from gestalt.optim._optimizers import SGD, Adam, AdamW, Muon

__all__ = ["SGD", "Adam", "AdamW", "Muon", "Optimizer", "lr_scheduler"]
