"""Image folders for the tests of resnet. The class is the colour that stands out from the noise."""

import random
import struct
import zlib

from running import SCRATCH

COLOURS = ["red", "green", "blue"]


def png(colour, generator):
    width, height = generator.randint(12, 30), generator.randint(12, 30)
    levels = [generator.randrange(150) + 100 * (i % 3 == colour) for i in range(3 * width * height)]
    rows = (bytes([0, *levels[3 * width * y : 3 * width * (y + 1)]]) for y in range(height))
    header = struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0)
    chunks = b"IHDR" + header, b"IDAT" + zlib.compress(b"".join(rows)), b"IEND"
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
        for chunk in chunks
    )


def write_folder(name, count, classes=3):
    generator = random.Random(name)
    for i in range(count):
        path = SCRATCH / name / COLOURS[i % classes] / f"{i}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(png(i % classes, generator))
    return SCRATCH / name
