"""Checks the decoders and every transform against Pillow: test_pillow.py IMAGE_TOOL [NAME...]."""

import math
import random
import struct
import subprocess
import sys
import tempfile
import unittest
import zlib
from array import array
from pathlib import Path

try:
    from PIL import Image, ImageChops, ImageEnhance, ImageOps
except ImportError:
    print("skipped: this test needs Pillow")
    sys.exit(77)

BICUBIC = Image.Resampling.BICUBIC
MEAN, DEVIATION, FILL = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225), (124, 116, 104)


def enhanced(kind):
    return lambda image, s: kind(image).enhance(max(0.1, 1 + 0.9 * s))


def warped(image, matrix):
    return image.transform(image.size, Image.Transform.AFFINE, matrix, BICUBIC, fillcolor=FILL)


def resized(image, width, height):
    """Across and then down. Left to itself, Pillow 13 sometimes takes the other order."""
    return image.resize((width, image.height), BICUBIC).resize((width, height), BICUBIC)


def posterized(image, s):
    bits = 4 - int(4 * abs(s))
    return ImageOps.posterize(image, bits) if bits else Image.new("RGB", image.size)


# In the order of augment_kind. `s` is the magnitude out of 10, with a sign.
AUGMENTS = [
    lambda image, s: image,
    lambda image, s: ImageOps.autocontrast(image),
    lambda image, s: ImageOps.equalize(image),
    lambda image, s: ImageOps.invert(image),
    posterized,
    lambda image, s: ImageOps.solarize(image, 256 - int(256 * abs(s))),
    lambda image, s: image.point(lambda v: v + int(110 * abs(s)) * (v < 128)),
    enhanced(ImageEnhance.Color),
    enhanced(ImageEnhance.Contrast),
    enhanced(ImageEnhance.Brightness),
    enhanced(ImageEnhance.Sharpness),
    lambda image, s: image.rotate(30 * s, BICUBIC, fillcolor=FILL),
    lambda image, s: warped(image, (1, 0.3 * s, 0, 0, 1, 0)),
    lambda image, s: warped(image, (1, 0, 0, 0.3 * s, 1, 0)),
    lambda image, s: warped(image, (1, 0, 0.45 * s * image.width, 0, 1, 0)),
    lambda image, s: warped(image, (1, 0, 0, 0, 1, 0.45 * s * image.height)),
]
FIRST_WARP = 11


def picture(width, height, seed=0):
    """Soft blobs under noise, with black and white blocks whose edges make a filter overshoot."""
    generator = random.Random(seed)
    blobs = Image.frombytes("RGB", (5, 4), generator.randbytes(60)).resize((width, height), BICUBIC)
    noise = Image.frombytes("RGB", (width, height), generator.randbytes(3 * width * height))
    image = Image.blend(blobs, noise, 0.3)
    image.paste("white", (width // 4, height // 4, width // 2, height // 2))
    image.paste("black", (width // 3, height // 3, 2 * width // 3, 3 * height // 5))
    return image


def png(width, height, depth, colour_type, rows, interlaced=False):
    """For the forms that Pillow cannot write."""

    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = struct.pack(">IIBBBBB", width, height, depth, colour_type, 0, 0, interlaced)
    pixels = zlib.compress(b"".join(b"\0" + row for row in rows))
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        map(chunk, [b"IHDR" + header, b"IDAT" + pixels, b"IEND"])
    )


def needs_library(name):
    present = (
        f"GESTALT_WITH_{name}" in Path(sys.argv[1]).parent.with_name("formats.txt").read_text()
    )
    return unittest.skipUnless(present, f"this build lacks the library for GESTALT_{name}")


class Refused(Exception):
    pass


class ToolTest(unittest.TestCase):
    def setUp(self):
        scratch = tempfile.TemporaryDirectory()
        self.addCleanup(scratch.cleanup)
        self.path = Path(scratch.name) / "café noir.JPEG"
        self.tool = subprocess.Popen([sys.argv[1]], stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def tearDown(self):
        self.tool.communicate()
        self.assertEqual(self.tool.returncode, 0)

    def ask(self, command, *numbers):
        padded = [*numbers, 0, 0, 0][:5]
        self.tool.stdin.write(f"{command} {' '.join(map(repr, padded))} {self.path}\n".encode())
        self.tool.stdin.flush()
        line = self.tool.stdout.readline().decode()
        if line.startswith("refused"):
            raise Refused(line)
        return [float(word) for word in line.split()]

    def image_from(self, command, *numbers):
        width, height = map(int, self.ask(command, *numbers))
        return Image.frombytes("RGB", (width, height), self.tool.stdout.read(3 * width * height))

    def decode(self, region=(0, 0, 0, 0), limit=10**8):
        return self.image_from("decode", *region, limit)

    def store(self, image, kind="PNG", **options):
        """Gives what Pillow reads back."""
        image.save(self.path, kind, **options)
        with Image.open(self.path) as stored:
            return (stored.convert("RGBA") if stored.mode == "P" else stored).convert("RGB")

    def assert_same(self, actual, expected, levels=0):
        self.assertEqual(actual.size, expected.size)
        extremes = ImageChops.difference(actual, expected).getextrema()
        self.assertLessEqual(max(most for _, most in extremes), levels)


class Decoding(ToolTest):
    def test_every_region_of_every_kind_of_jpeg(self):
        generator = random.Random(0)
        kinds = [("RGB", {"subsampling": s}) for s in (0, 1, 2)] + [("L", {}), ("CMYK", {})]
        kinds.append(("RGB", {"restart_marker_blocks": 3}))
        for width, height in (97, 83), (64, 48), (3, 2), (1, 40):
            source = picture(width, height)
            inks = Image.merge("CMYK", [*source.split(), picture(width, height, 1).getchannel(0)])
            for (mode, options), progressive in [(k, p) for k in kinds for p in (False, True)]:
                image = inks if mode == "CMYK" else source.convert(mode)
                expected = self.store(image, "JPEG", progressive=progressive, **options)
                with self.subTest(size=image.size, mode=mode, progressive=progressive, **options):
                    self.assert_same(self.decode(), expected)
                    for _ in range(25):
                        left, right = sorted(generator.sample(range(width + 1), 2))
                        top, bottom = sorted(generator.sample(range(height + 1), 2))
                        part = self.decode((left, top, right - left, bottom - top))
                        self.assert_same(part, expected.crop((left, top, right, bottom)))

    def test_every_kind_of_png(self):
        source = picture(37, 22)
        clear = source.copy()
        clear.putalpha(picture(37, 22, 1).getchannel(0))
        kinds = [(source.convert(mode), {}) for mode in ("1", "L", "P", "RGB")]
        kinds += [(clear, {}), (clear.convert("LA"), {}), (source.quantize(4), {"bits": 2})]
        kinds += [(source.convert(mode), {"transparency": 0}) for mode in "PL"]
        for image, options in kinds:
            with self.subTest(mode=image.mode, **options):
                expected = self.store(image, **options)
                self.assert_same(self.decode(), expected)
                self.assert_same(self.decode((5, 3, 20, 9)), expected.crop((5, 3, 25, 12)))

    def test_sixteen_bits_keep_their_top_eight(self):
        """Pillow does so for colour, but turns nearly every 16-bit grey white."""
        for mode, colour_type in ("L", 0), ("RGB", 2), ("LA", 4), ("RGBA", 6):
            image = picture(9, 1).convert(mode)
            row = b"".join(bytes([level, 77]) for level in image.tobytes())
            self.path.write_bytes(png(9, 1, 16, colour_type, [row]))
            self.assert_same(self.decode(), image.convert("RGB"))

    def test_an_interlaced_png(self):
        self.path.write_bytes(png(2, 2, 8, 0, [b"\x01", b"\x02", b"\x03\x04"], interlaced=True))
        self.assertEqual(self.decode().getchannel(1).tobytes(), b"\x01\x02\x03\x04")

    def test_damage_is_found_even_outside_the_region(self):
        for kind, options in ("JPEG", {}), ("JPEG", {"progressive": True}), ("PNG", {}):
            self.store(picture(160, 160), kind, **options)
            whole = self.path.read_bytes()
            late = len(whole) * 9 // 10
            for damaged in whole[:10], whole[:100], whole[:late], whole[:late] + b"\xff\xd9" * 999:
                self.path.write_bytes(damaged)
                with self.subTest(kind=kind, length=len(damaged), **options):
                    self.assertRaisesRegex(Refused, kind, self.decode, (0, 0, 8, 8))
            self.path.write_bytes(whole + b"trailing bytes")
            self.assertEqual(self.decode().size, (160, 160))

    def test_changed_bytes_give_an_image_or_a_reason(self):
        generator, refusals = random.Random(0), 0
        for kind, options in ("JPEG", {}), ("JPEG", {"progressive": True}), ("PNG", {}):
            self.store(picture(40, 30), kind, **options)
            whole = self.path.read_bytes()
            for _ in range(200):
                changed = bytearray(whole)
                changed[generator.randrange(len(whole))] = generator.randrange(256)
                self.path.write_bytes(changed)
                try:
                    self.assertLessEqual(math.prod(self.decode(limit=10**4).size), 10**4)
                except Refused as refusal:
                    self.assertRegex(str(refusal), r"refused: \w+")
                    refusals += 1
        self.assertGreater(refusals, 200)

    def test_files_that_are_no_images(self):
        self.assertRaisesRegex(Refused, "cannot be read: no such file", self.decode)
        self.path.write_bytes(b"")
        self.assertRaisesRegex(Refused, "it is empty", self.decode)
        self.store(picture(4, 4), "GIF")
        self.assertRaisesRegex(Refused, "its format is none of JPEG, PNG", self.decode)

    def test_the_pixel_limit_needs_only_the_header(self):
        self.path.write_bytes(png(900_000, 900_000, 8, 2, []))
        self.assertRaisesRegex(Refused, "900000 x 900000 pixels.* 100000000", self.decode)
        self.store(picture(20, 10), "JPEG")
        self.assertEqual(self.decode(limit=200).size, (20, 10))
        self.assertRaisesRegex(Refused, "20 x 10 pixels.* 199", self.decode, limit=199)


class OtherFormats(ToolTest):
    """The file is always named as a JPEG."""

    def check(self, kind, modes, **options):
        source = picture(37, 22)
        source.putalpha(picture(37, 22, 1).getchannel(0))
        for mode in modes.split():
            with self.subTest(mode=mode, **options):
                image = source if mode == "RGBA" else source.convert("RGB").convert(mode)
                expected = self.store(image, kind, **options)
                self.assert_same(self.decode(), expected)
                self.assert_same(self.decode((5, 3, 20, 9)), expected.crop((5, 3, 25, 12)))
        self.assertRaisesRegex(Refused, "37 x 22 pixels", self.decode, limit=99)
        whole, generator = self.path.read_bytes(), random.Random(0)
        self.path.write_bytes(whole[: len(whole) * 3 // 4])
        self.assertRaisesRegex(Refused, "damaged|decoder says", self.decode)
        for _ in range(60):
            changed = bytearray(whole)
            changed[generator.randrange(100)] = generator.randrange(256)
            self.path.write_bytes(changed)
            try:
                self.assertLessEqual(math.prod(self.decode(limit=10**4).size), 10**4)
            except Refused as refusal:
                self.assertRegex(str(refusal), r"refused: \w+")

    @needs_library("WEBP")
    def test_webp(self):
        self.check("WEBP", "RGBA RGB", lossless=True)
        self.check("WEBP", "RGBA RGB")
        self.store(picture(4, 4), "WEBP", save_all=True, append_images=[picture(4, 4, 1)])
        self.assertRaisesRegex(Refused, "animated", self.decode)

    @needs_library("BMP")
    def test_bmp(self):
        self.check("BMP", "1 L P RGBA RGB")
        expected = self.store(picture(5, 3), "BMP").transpose(Image.Transpose.FLIP_TOP_BOTTOM)
        data = self.path.read_bytes()
        self.path.write_bytes(data[:22] + struct.pack("<i", -3) + data[26:])
        self.assert_same(self.decode(), expected)

    @needs_library("TIFF")
    def test_tiff(self):
        self.check("TIFF", "1 L P RGBA RGB")
        self.check("TIFF", "RGB", compression="tiff_lzw")

    def check_orientations(self, kind, command):
        stored = self.store(picture(24, 16), kind)
        for orientation in range(1, 9):
            tags = stored.getexif()
            tags[0x0112] = orientation
            picture(24, 16).save(self.path, kind, exif=tags)
            expected = ImageOps.exif_transpose(stored)
            self.assert_same(self.image_from(command, 0, 0, 0, 0, 999), expected)
            part = self.image_from(command, 1, 2, 9, 5, 999)
            self.assert_same(part, expected.crop((1, 2, 10, 7)))
        return stored

    @needs_library("EXIF")
    def test_a_photo_is_turned_upright_on_request(self):
        stored = self.check_orientations("JPEG", "upright")
        self.assert_same(self.decode(), stored)

    @needs_library("TIFF")
    def test_a_tiff_is_always_upright(self):
        self.check_orientations("TIFF", "decode")


class Transforms(ToolTest):
    def test_every_operation_of_rand_augment(self):
        dull = Image.blend(picture(64, 64, 2), Image.new("RGB", (64, 64), "teal"), 0.7)
        flat = Image.new("RGB", (20, 20), (200, 100, 0))
        for image in picture(75, 51), dull, flat, picture(2, 1):
            self.store(image)
            for kind, operation in enumerate(AUGMENTS):
                for strength in -1, -0.87, 0, 0.31, 0.93, 1:
                    with self.subTest(size=image.size, kind=kind, strength=strength):
                        ours = self.image_from("augment", kind, strength)
                        self.assert_same(ours, operation(image, strength), kind >= FIRST_WARP)

    def prepare(self, side, augment, seed=0):
        choices = self.ask("prepare", side, augment, seed)
        return choices, array("f", self.tool.stdout.read(4 * 3 * side * side))

    def errors(self, values, image):
        """In levels."""
        planes = zip(image.split(), MEAN, DEVIATION, strict=True)
        expected = [(v, mean, sd) for plane, mean, sd in planes for v in plane.tobytes()]
        pairs = zip(values, expected, strict=True)
        return [abs((value * sd + mean) * 255 - v) for value, (v, mean, sd) in pairs]

    def test_evaluation_resizes_and_takes_the_centre(self):
        for size in (500, 375), (75, 101), (28, 28), (36, 36), (9, 300), (1, 1):
            source = self.store(picture(*size), "JPEG")
            for side in 1, 32, 45:
                width, height = (int(side / 0.875) * length // min(size) for length in size)
                left, top = round((width - side) / 2), round((height - side) / 2)
                expected = resized(source, width, height)
                expected = expected.crop((left, top, left + side, top + side))
                with self.subTest(size=size, side=side):
                    self.assertLess(max(self.errors(self.prepare(side, 0)[1], expected)), 1e-3)

    def test_training_carries_out_its_choices_in_order(self):
        side, noise = 35, []
        source = self.store(picture(150, 90), "JPEG")
        for seed in range(150):
            choices, values = self.prepare(side, 1, seed)
            left, top, width, height, x, y, erased_width, erased_height = map(int, choices[:8])
            image = source.crop((left, top, left + width, top + height))
            image = resized(image, side, side)
            image = ImageOps.mirror(image) if choices[8] else image
            for kind, strength in choices[9:11], choices[11:13]:
                image = AUGMENTS[int(kind)](image, strength)
            errors = self.errors(values, image)
            for at in range(len(values)):
                if 0 <= at % side - x < erased_width and 0 <= at // side % side - y < erased_height:
                    noise.append(values[at])
                    errors[at] = 0
            with self.subTest(seed=seed, choices=choices):
                # A warp is a level out at a few pixels, which a later threshold can magnify.
                allowed = len(errors) // 50 if max(choices[9], choices[11]) >= FIRST_WARP else 0
                self.assertLessEqual(sum(error > 1e-3 for error in errors), allowed)
        self.assertGreater(len(noise), 10_000)
        for power, moment in (1, 0), (2, 1), (4, 3):
            mean = sum(value**power for value in noise) / len(noise)
            self.assertAlmostEqual(mean, moment, delta=0.03 * (1 + 2 * moment))


if __name__ == "__main__":
    unittest.main(argv=[sys.argv[0], *sys.argv[2:]])
