#!/usr/bin/env python3
"""Writes the input of the loader workload: photos.py FOLDER

They are JPEG files of ImageNet's usual size, cut from the two photographs in scikit-learn.
"""

import importlib
import importlib.util
import random
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

COUNT, CLASSES, WIDTH, HEIGHT = 2560, 10, 500, 375


def write_class(root: Path, photograph: Path, label: int) -> None:
    photo = importlib.import_module("PIL.Image").open(photograph)
    generator = random.Random(label)
    (root / str(label)).mkdir(parents=True, exist_ok=True)
    for i in range(label, COUNT, CLASSES):
        left = generator.randrange(photo.width - WIDTH)
        top = generator.randrange(photo.height - HEIGHT)
        cut = photo.crop((left, top, left + WIDTH, top + HEIGHT))
        cut.save(root / f"{label}/{i}.jpg", quality=92)


def main() -> None:
    if len(sys.argv) != 2 or sys.argv[1].startswith("-"):
        sys.exit(__doc__)
    package = importlib.util.find_spec("sklearn")
    if not package or not package.origin or not importlib.util.find_spec("PIL"):
        sys.exit("photos.py needs the packages scikit-learn and pillow")
    folder = Path(package.origin).parent / "datasets/images"
    photographs = [folder / "china.jpg", folder / "flower.jpg"] * (CLASSES // 2)
    with ProcessPoolExecutor() as pool:
        list(pool.map(partial(write_class, Path(sys.argv[1])), photographs, range(CLASSES)))


if __name__ == "__main__":
    main()
