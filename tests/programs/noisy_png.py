"""A small PNG file of noise, in which one colour channel stands out."""

import struct
import zlib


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
