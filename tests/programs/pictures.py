"""Image folders for the tests of resnet. The class is the colour that stands out from the noise."""

import random

from noisy_png import png
from running import SCRATCH

COLOURS = ["red", "green", "blue"]


def write_folder(name, count, classes=3):
    generator = random.Random(name)
    for i in range(count):
        path = SCRATCH / name / COLOURS[i % classes] / f"{i}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(png(i % classes, generator))
    return SCRATCH / name
