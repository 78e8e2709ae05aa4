"""How a job divides its work among the ranks: the flags, the choice, and the meshes."""

import argparse
import dataclasses
from typing import Any

import numpy

import gestalt as flow
from gestalt._cli.automatic import planned_flags
from gestalt._cli.flags import COUNT
from gestalt._cli.messages import UsageError
from gestalt._types import Placement, Sbp


@dataclasses.dataclass(frozen=True)
class Layout:
    """Each field is the flag of its name."""

    dp: int = 1
    tp: int = 1
    sp: bool = False
    cp: int = 1
    ep: int = 1
    pp: int = 1
    virtual_stages: int = 1
    schedule: str = "1f1b"
    micro_batches: int = 1
    zero: int = 0
    gradient_dtype: str = "f32"
    keep_gathered: bool = False
    keep_gradients: bool = False
    recompute: bool = False
    keep_products: bool = False

    @property
    def axes(self) -> dict[str, int]:
        """Splits nest in this order. The experts' ranks are some of the data-parallel ones."""
        sizes = {"cp": self.cp, "tp": self.tp, "ep": self.ep}
        return {name: size for name, size in sizes.items() if size > 1} | {"dp": self.dp // self.ep}

    def sbp(self, **splits: int | None) -> tuple[Sbp, ...]:
        """From the dimension that each named axis splits."""
        dims = [splits.get(name) for name in self.axes]
        return tuple(flow.sbp.broadcast if dim is None else flow.sbp.split(dim) for dim in dims)

    def meshes(self, device: str) -> list[Placement]:
        """One for each stage. Tensor parallelism talks the most, so its ranks are adjacent."""
        shape = self.pp, self.dp // self.ep, self.ep, self.cp, self.tp
        ranks = numpy.arange(numpy.prod(shape)).reshape(shape).transpose(0, 3, 4, 2, 1)
        meshes = [Placement(device, each.reshape([*self.axes.values()])) for each in ranks]
        return meshes * self.virtual_stages

    def __str__(self) -> str:
        """As flags."""
        usual = dataclasses.asdict(Layout())
        changed = {k: v for k, v in dataclasses.asdict(self).items() if v != usual[k] or k == "dp"}
        words = (f"--{k.replace('_', '-')} {v}".removesuffix(" True") for k, v in changed.items())
        return " ".join(words)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """A flag that is not given is None."""
    group = parser.add_argument_group("parallelism", "With none of these, the planner chooses.")
    for name, about in {
        "dp": "data-parallel ranks (all that --tp, --cp and --pp leave)",
        "tp": "tensor-parallel ranks (1)",
        "cp": "context-parallel ranks, which split each row's tokens (1)",
        "ep": "of the data-parallel ranks split each layer's experts (1)",
        "pp": "pipeline stages (1)",
        "virtual-stages": "runs of layers that each of --pp takes in turn (1; interleaved 2)",
        "micro-batches": "that a batch is cut into (as many as --pp)",
    }.items():
        group.add_argument(f"--{name}", type=COUNT, metavar="N", help=about)
    about = "of the pipeline (1f1b, interleaved if it can be)"
    group.add_argument("--schedule", choices=["1f1b", "interleaved", "zero-bubble"], help=about)
    about = "shards the optimiser's state, the gradients too, or the parameters too (0)"
    group.add_argument("--zero", type=int, choices=range(4), help=about)
    about = "in which gradients travel under --zero (f32)"
    group.add_argument("--gradient-dtype", choices=["f32", "bf16"], help=about)
    for name, about in {
        "sp": "the tensor-parallel ranks also split the residual stream's tokens",
        "keep-gathered": "--zero 3 gathers each weight once a step, and not for each use",
        "keep-gradients": "and scatters each gradient once a step, not for each micro-batch",
        "recompute": "runs each block again in the backward pass, to save its memory",
        "keep-products": "but keeps the results of its products and attention",
    }.items():
        group.add_argument(f"--{name}", action="store_true", default=None, help=about)


def choose_layout(flags: argparse.Namespace, config: Any) -> Layout:
    """The layout for a model with this `transformers` configuration, and for the flags' batch."""
    names = [field.name for field in dataclasses.fields(Layout)]
    given = {name: value for name in names if (value := getattr(flags, name)) is not None}
    given = given or planned_flags(flags, config)
    asked = Layout(**given)
    stages = given.get("virtual_stages", 2 if asked.schedule == "interleaved" else 1)
    usual = {
        "dp": max(flow.env.get_world_size() // (asked.tp * asked.cp * asked.pp), 1),
        "micro_batches": min(asked.pp, flags.batch),
        "virtual_stages": stages,
        "schedule": "interleaved" if stages > 1 else "1f1b",
    }
    layout = Layout(**usual | given)
    _check(layout, flags.batch, getattr(config.get_text_config(), "num_hidden_layers", None))
    return layout


def _check(layout: Layout, batch: int, layers: int | None) -> None:
    ranks, needed = flow.env.get_world_size(), layout.dp * layout.tp * layout.cp * layout.pp
    for is_wrong, message in [
        (
            needed != ranks,
            f"--dp {layout.dp} times --tp {layout.tp} times --cp {layout.cp} "
            f"times --pp {layout.pp} must be the number of ranks, which is {ranks}. "
            f"Change them, or use mpirun -n {needed}",
        ),
        (layout.dp % layout.ep, f"--ep must divide the {layout.dp} ranks of --dp"),
        (layout.micro_batches > batch, f"--micro-batches must be at most the {batch} of --batch"),
        (
            layers and layout.pp * layout.virtual_stages > layers,
            f"--pp times --virtual-stages must be at most the model's {layers} layers",
        ),
        (layout.keep_products and not layout.recompute, "--keep-products needs --recompute"),
        (
            layout.gradient_dtype != "f32" and not layout.zero,
            "--gradient-dtype needs --zero 1, 2 or 3",
        ),
        (layout.keep_gathered and layout.zero != 3, "--keep-gathered needs --zero 3"),
        (layout.keep_gradients and layout.zero != 3, "--keep-gradients needs --zero 3"),
    ]:
        if is_wrong:
            raise UsageError(message)
