"""The layout that new tensors get inside `global_mode`."""

from gestalt._types import Device, DeviceLike, Layout, Placement, Sbp, Sbps, layout

entered: list[tuple[Placement, tuple[Sbp, ...]] | None] = [None]


class StaysLocal(Device):
    """The device of a tensor that is local in any mode, such as one made like a local one."""


def layout_of_new(placement: Placement | None, sbp: Sbps | None, on: DeviceLike | None) -> Layout:
    mode = entered[-1]
    if mode is None or placement or sbp or isinstance(on, StaysLocal):
        return layout(placement, sbp, on)
    placement, sbp = mode
    return layout(placement if on is None else Placement(Device(on).type, placement.ranks), sbp)
