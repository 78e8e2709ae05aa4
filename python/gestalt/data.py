"""Reading training data: folders of images, and files of tokens."""

import inspect
import math
import os
import weakref
from collections.abc import Iterator

import numpy

from gestalt import _core
from gestalt._tensor import Tensor
from gestalt._types import Array, DeviceLike, Native, Placement, Sbps, layout, warn


def _close(loaders: list[int], folder: int) -> None:
    for loader in loaders:
        _core.image_loader_destroy(loader)
    _core.image_folder_close(folder)


class ImageLoader(Native):
    """Gives (images, labels). docs/images.md has the recipes.

    Each loop is a new epoch, even after a `break`, unless `position` has just been set.
    """

    def __setattr__(self, name: str, value: object) -> None:
        if name in inspect.signature(ImageLoader).parameters and type(self) is ImageLoader:
            warn(f"a loader's `{name}` is fixed when it is made. Make a new loader")
        super().__setattr__(name, value)

    def __init__(
        self,
        root: str | os.PathLike[str],
        *,
        device: DeviceLike | None = None,
        placement: Placement | None = None,
        sbp: Sbps | None = None,
        batch_size: int = 32,
        resolution: int = 224,
        shuffle: bool = False,
        augment: bool = False,
        seed: int = 0,
        skip_corrupt: bool = False,
        num_workers: int | None = None,
        upright: bool = False,
    ) -> None:
        if min(batch_size, resolution) < 1 or num_workers == 0:
            raise ValueError("batch_size, resolution and num_workers must be at least 1")
        folder = _core.image_folder_open(os.fsencode(root))
        loaders: list[int] = []
        weakref.finalize(self, _close, loaders, folder)
        self._address = _core.image_loader_create(
            folder,
            layout(placement, sbp, device),
            batch=batch_size,
            resolution=resolution,
            seed=seed,
            shuffle=shuffle,
            augment=augment,
            skip_corrupt=skip_corrupt,
            workers=num_workers,
            upright=upright,
        )
        loaders.append(self._address)
        labels = range(_core.image_folder_class_count(folder))
        self.classes = [_core.image_folder_class(folder, label) for label in labels]
        self._files, self._batch_size = _core.image_folder_count(folder), batch_size
        self._resumes = False

    def __len__(self) -> int:
        return math.ceil(self._files / self._batch_size)

    def __iter__(self) -> Iterator[tuple[Tensor, Tensor]]:
        if not self._resumes:
            self.position += -self.position % self._files
        self._resumes = ends_epoch = False
        while not ends_epoch:
            images, labels, _, _, ends_epoch = _core.image_loader_next(self._address)
            yield images, labels

    @property
    def position(self) -> int:
        """How many files have been covered, over all epochs. Set it to resume."""
        return _core.image_loader_position(self._address)

    @position.setter
    def position(self, files: int) -> None:
        _core.image_loader_seek(self._address, files)
        self._resumes = True


def read_image(
    path: str | os.PathLike[str],
    *,
    device: DeviceLike | None = None,
    placement: Placement | None = None,
    sbp: Sbps | None = None,
    resolution: int = 224,
    upright: bool = False,
) -> Tensor:
    """One file as a loader would give it without `augment`: [1, 3, resolution, resolution]."""
    if resolution < 1:
        raise ValueError("resolution must be at least 1")
    where = layout(placement, sbp, device)
    return _core.image_read(os.fsencode(path), where, resolution=resolution, upright=upright)


class TokenFile(Native):
    """A file of tokens, mapped into memory. Every rank opens it. docs/tokens.md has the formats.

    `bits` is the width of a token, if the file does not show it. With `text`, each byte is a token,
    and the path may also be that of a compressed text, a folder or a pipe.
    """

    def __init__(
        self, path: str | os.PathLike[str], *, bits: int | None = None, text: bool = False
    ) -> None:
        self._address = _core.token_file_open(os.fsencode(path), bits=bits, text=text)
        weakref.finalize(self, _core.token_file_close, self._address).atexit = False

    def __len__(self) -> int:
        return _core.token_file_count(self._address)

    @property
    def bits(self) -> int:
        """The width of a token in the file: 16 or 32, or 8 for a text."""
        return _core.token_file_bits(self._address)

    def read(self, first: int, count: int) -> Array:
        """`count` tokens from number `first` on, as int64. All of them must be in the file."""
        tokens = numpy.empty(min(max(count, 0), len(self)), numpy.int64)
        _core.token_file_read(self._address, first, count, tokens.ctypes.data)
        return tokens
