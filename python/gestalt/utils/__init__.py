"""Utilities, under the names that OneFlow and PyTorch give them."""

from gestalt.utils import checkpoint as checkpoint, global_view as global_view
