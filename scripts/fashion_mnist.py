#!/usr/bin/env python3
"""Writes Fashion-MNIST (Xiao, Rasul and Vollgraf, 2017) as folders of PNG files, for resnet."""

import argparse
import gzip
import struct
import sys
import zlib
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

DEBIAN_SOURCE = Path("/usr/share/datasets/fashion-mnist")
PARTS = {"train": "train", "test": "t10k"}
CLASSES = "t-shirt trouser pullover dress coat sandal shirt sneaker bag ankle-boot".split()
SIDE = 28
AREA = SIDE * SIDE
IMAGES_PER_TASK = 2000


def read_idx(path: Path) -> bytes:
    """The bytes after the header, which is four bytes and then four for each dimension."""
    if not path.is_file():
        sys.exit(f"{path} is missing. Install Debian's dataset-fashion-mnist, or give --source")
    data = gzip.decompress(path.read_bytes())
    return data[4 + 4 * data[3] :]


def chunk(name: bytes, data: bytes) -> bytes:
    return struct.pack(">I", len(data)) + name + data + struct.pack(">I", zlib.crc32(name + data))


def grey_png(pixels: bytes) -> bytes:
    rows = b"".join(b"\0" + pixels[at : at + SIDE] for at in range(0, AREA, SIDE))
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", SIDE, SIDE, 8, 0, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")


def write_images(folder: Path, first: int, labels: bytes, pixels: bytes) -> None:
    for i, label in enumerate(labels):
        with open(f"{folder}/{CLASSES[label]}/{first + i:05}.png", "wb", buffering=0) as file:
            file.write(grey_png(pixels[i * AREA : (i + 1) * AREA]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="gets the subfolders train and test")
    parser.add_argument("--source", type=Path, default=DEBIAN_SOURCE, help="has the four .gz files")
    arguments = parser.parse_args()
    with ProcessPoolExecutor() as pool:
        tasks = []
        for part, prefix in PARTS.items():
            labels = read_idx(arguments.source / f"{prefix}-labels-idx1-ubyte.gz")
            pixels = read_idx(arguments.source / f"{prefix}-images-idx3-ubyte.gz")
            folder = arguments.folder / part
            for name in CLASSES:
                (folder / name).mkdir(parents=True, exist_ok=True)
            for first in range(0, len(labels), IMAGES_PER_TASK):
                end = first + IMAGES_PER_TASK
                share = labels[first:end], pixels[first * AREA : end * AREA]
                tasks.append(pool.submit(write_images, folder, first, *share))
        for task in tasks:
            task.result()
    print(f"Wrote {arguments.folder}/train and {arguments.folder}/test")


if __name__ == "__main__":
    try:
        main()
    except (OSError, EOFError) as error:
        sys.exit(f"fashion_mnist.py: {error}")
