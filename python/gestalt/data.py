"""Batches of images from a folder that has a subfolder for each class."""

import os
import weakref
from collections.abc import Iterator

from gestalt import _core
from gestalt._tensor import Tensor
from gestalt._types import Placement, Sbps, layout


def _close(loaders: list[int], folder: int) -> None:
    for loader in loaders:
        _core.image_loader_destroy(loader)
    _core.image_folder_close(folder)


class ImageLoader:
    """Iterating gives (images, labels) until the epoch ends. docs/images.md has the recipes."""

    def __init__(
        self,
        root: str | os.PathLike[str],
        *,
        placement: Placement,
        sbp: Sbps,
        batch_size: int = 32,
        resolution: int = 224,
        shuffle: bool = False,
        augment: bool = False,
        seed: int = 0,
        skip_corrupt: bool = False,
        num_workers: int | None = None,
    ) -> None:
        if min(batch_size, resolution) < 1 or num_workers == 0:
            raise ValueError("batch_size, resolution and num_workers must be at least 1")
        folder = _core.image_folder_open(os.fspath(root))
        loaders: list[int] = []
        weakref.finalize(self, _close, loaders, folder)
        options = batch_size, resolution, seed, shuffle, augment, skip_corrupt, num_workers or 0
        self._loader = _core.image_loader_create(folder, layout(placement, sbp), *options)
        loaders.append(self._loader)
        labels = range(_core.image_folder_class_count(folder))
        self.classes = [_core.image_folder_class(folder, label) for label in labels]
        self._batches = -(-_core.image_folder_count(folder) // batch_size)

    def __len__(self) -> int:
        return self._batches

    def __iter__(self) -> Iterator[tuple[Tensor, Tensor]]:
        ends_epoch = False
        while not ends_epoch:
            images, labels, ends_epoch = _core.image_loader_next(self._loader)
            yield images, labels

    @property
    def position(self) -> int:
        """How many files have been covered, over all epochs. Set it to resume."""
        return _core.image_loader_position(self._loader)

    @position.setter
    def position(self, files: int) -> None:
        _core.image_loader_seek(self._loader, files)
