"""Modules, layers and the functions behind them."""

from gestalt.nn import functional as functional, init as init, utils as utils
from gestalt.nn._containers import ModuleList as ModuleList, Sequential as Sequential
from gestalt.nn._function_layers import (
    GELU as GELU,
    AdaptiveAvgPool2d as AdaptiveAvgPool2d,
    AvgPool2d as AvgPool2d,
    BCEWithLogitsLoss as BCEWithLogitsLoss,
    LogSoftmax as LogSoftmax,
    MaxPool2d as MaxPool2d,
    MSELoss as MSELoss,
    ReLU as ReLU,
    Sigmoid as Sigmoid,
    SiLU as SiLU,
    Softmax as Softmax,
    Tanh as Tanh,
)
from gestalt.nn._layers import (
    BatchNorm1d as BatchNorm1d,
    BatchNorm2d as BatchNorm2d,
    Conv2d as Conv2d,
    CrossEntropyLoss as CrossEntropyLoss,
    Dropout as Dropout,
    Embedding as Embedding,
    Flatten as Flatten,
    Identity as Identity,
    LayerNorm as LayerNorm,
    Linear as Linear,
    RMSNorm as RMSNorm,
)
from gestalt.nn._module import Graph as Graph, Module as Module, Parameter as Parameter
