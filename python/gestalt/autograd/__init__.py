"""Gradients on request, and gradients that the program writes itself."""

from gestalt._modes import (
    enable_grad as enable_grad,
    no_grad as no_grad,
    set_grad_enabled as set_grad_enabled,
)
from gestalt.autograd import function as function
from gestalt.autograd._passes import backward as backward, grad as grad
from gestalt.autograd.function import Function as Function
