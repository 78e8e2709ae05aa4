"""Modules, layers and the functions behind them."""

from gestalt.nn import (
    functional as functional,
    init as init,
    parallel as parallel,
    parameter as parameter,
    utils as utils,
)
from gestalt.nn._activation_layers import *  # noqa: F403
from gestalt.nn._attention import MultiheadAttention as MultiheadAttention
from gestalt.nn._containers import *  # noqa: F403
from gestalt.nn._function_layers import (
    GELU as GELU,
    LogSoftmax as LogSoftmax,
    MSELoss as MSELoss,
    ReLU as ReLU,
    Sigmoid as Sigmoid,
    SiLU as SiLU,
    Softmax as Softmax,
    Softmax2d as Softmax2d,
    Tanh as Tanh,
    Unflatten as Unflatten,
)
from gestalt.nn._graph import Graph as Graph
from gestalt.nn._layers import (
    AlphaDropout as AlphaDropout,
    BatchNorm1d as BatchNorm1d,
    BatchNorm2d as BatchNorm2d,
    BatchNorm3d as BatchNorm3d,
    CrossEntropyLoss as CrossEntropyLoss,
    Dropout as Dropout,
    Dropout1d as Dropout1d,
    Dropout2d as Dropout2d,
    Dropout3d as Dropout3d,
    Embedding as Embedding,
    EmbeddingBag as EmbeddingBag,
    FeatureAlphaDropout as FeatureAlphaDropout,
    Flatten as Flatten,
    GroupNorm as GroupNorm,
    Identity as Identity,
    InstanceNorm1d as InstanceNorm1d,
    InstanceNorm2d as InstanceNorm2d,
    InstanceNorm3d as InstanceNorm3d,
    LayerNorm as LayerNorm,
    Linear as Linear,
    RMSNorm as RMSNorm,
)
from gestalt.nn._loss_layers import *  # noqa: F403
from gestalt.nn._module import (
    Buffer as Buffer,
    Module as Module,
    Parameter as Parameter,
)
from gestalt.nn._sync_batch_norm import SyncBatchNorm as SyncBatchNorm
from gestalt.nn._transformer import *  # noqa: F403
from gestalt.nn._window_layers import *  # noqa: F403
