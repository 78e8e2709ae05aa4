"""Installs a build, moves it, and uses it from outside: test_package.py BUILD_FOLDER VERSION."""

import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import unittest
from os import environ
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
BUILD, VERSION = Path(sys.argv[1]).resolve(), sys.argv[2]
SONAME = f"libgestalt.so.{VERSION.split('.')[0]}"

_scratch = tempfile.TemporaryDirectory()
SCRATCH = Path(_scratch.name)
PREFIX = SCRATCH / "moved"

STRICT = ["-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Wundef", "-Werror"]
C11 = ["cc", "-x", "c", "-std=c11", *STRICT]
# C++17 has designated initialisers only as an extension, and g++ warns of the fields left out.
CXX20 = ["c++", "-x", "c++", "-std=c++20", *STRICT, "-Wno-missing-field-initializers"]
CXX17 = [*CXX20, "-std=c++17", "-Wno-pedantic"]

MACROS_OUTPUT = """\
[2, 3] f32 [S(1), B] on cpu [[0]]
[3] f32 [S(0), B] on cpu [[0]]
[] f64 [P, B] on cpu [[0]]
[4] i32 on cpu (local)
12
size 1, stride 4 5, padding 0
0.750
"""


def run(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, check=False, **options)


def succeed(*command, **options):
    done = run(*command, **options)
    assert done.returncode == 0, f"{done.args} gave {done.returncode}:\n{done.stdout}{done.stderr}"
    return done.stdout


def installed(name):
    (path,) = PREFIX.rglob(name)
    return path


def pkg_config(*flags):
    env = environ | {"PKG_CONFIG_PATH": str(installed("gestalt.pc").parent)}
    return shlex.split(succeed("pkg-config", *flags, "gestalt", env=env))


def setUpModule():
    succeed("cmake", "--install", BUILD, "--component", "library", "--prefix", SCRATCH / "first")
    (SCRATCH / "first").rename(PREFIX)


def tearDownModule():
    _scratch.cleanup()


class Library(unittest.TestCase):
    def test_it_is_versioned(self):
        library = installed("libgestalt.so")
        self.assertEqual(library.resolve().name, f"libgestalt.so.{VERSION}")
        self.assertRegex(succeed("objdump", "-p", library), rf"SONAME +{re.escape(SONAME)}\n")
        self.assertEqual(pkg_config("--modversion"), [VERSION])

    def test_it_exports_the_listed_symbols_and_no_others(self):
        table = succeed("nm", "--dynamic", "--defined-only", installed(SONAME))
        exported = {line.split()[-1] for line in table.splitlines()}
        listed = set((ROOT / "cmake/exports.txt").read_text().split())
        self.assertEqual(listed - exported, set(), "these symbols have vanished")
        self.assertEqual(
            exported - listed, set(), "declare these, and run scripts/generate.py update"
        )

    def test_each_header_compiles_alone(self):
        headers = sorted((PREFIX / "include").rglob("*.h"))
        self.assertEqual(len(headers), len(list((ROOT / "include").rglob("*.h"))))
        for compiler in C11, CXX20:
            succeed(*compiler, "-fsyntax-only", *pkg_config("--cflags"), *headers)

    def test_one_header_includes_the_rest(self):
        included = re.findall(r'#include "gestalt/(.*)"', installed("gestalt.h").read_text())
        self.assertCountEqual(included, [path.name for path in PREFIX.glob("include/gestalt/*")])

    def test_the_macros_mean_the_same_in_c_and_cxx(self):
        program = SCRATCH / "macros"
        flags = [*pkg_config("--cflags", "--libs"), f"-Wl,-rpath,{installed(SONAME).parent}"]
        for compiler in C11, CXX17, CXX20:
            succeed(*compiler, "-O2", HERE / "macros.c", *flags, "-o", program)
            self.assertEqual(succeed(program), MACROS_OUTPUT, compiler)

    def test_the_installed_example_builds_with_find_package(self):
        folder = SCRATCH / "gpt"
        source = PREFIX / "share/gestalt/examples/gpt"
        succeed("cmake", "-S", source, "-B", folder, f"-DCMAKE_PREFIX_PATH={PREFIX}")
        succeed("cmake", "--build", folder)
        self.assertIn(str(installed(SONAME)), succeed("ldd", folder / "gpt"))
        output = succeed(folder / "gpt", "--text", ROOT / "LICENSE", "--steps", "2", "--json")
        self.assertEqual(output.count('"loss"'), 2)

    @unittest.skipUnless(shutil.which("dpkg-shlibdeps"), "this machine cannot make a .deb")
    def test_the_debian_package_has_the_same_files_and_names_its_needs(self):
        succeed("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", SCRATCH / "deb")
        (package,) = SCRATCH.glob("deb/*.deb")
        succeed("dpkg-deb", "--extract", package, SCRATCH / "unpacked")
        ours, theirs = (
            {path.relative_to(top) for path in top.rglob("*")}
            for top in (PREFIX, SCRATCH / "unpacked/usr")
        )
        self.assertEqual(ours, theirs)
        depends = succeed("dpkg-deb", "--field", package, "Depends")
        for name in "libc6", "mpi", "openblas", "libuv", "jansson", "xxhash", "jpeg", "png":
            self.assertIn(name, depends)
        formats = (BUILD / "formats.txt").read_text()
        for name in "archive", "webp", "tiff", "exif":
            self.assertEqual(f"lib{name}" in depends, name.upper() in formats)
        with_cuda = "libcudart" in succeed("objdump", "-p", installed(SONAME))
        self.assertEqual("cudart" in depends, with_cuda)


if __name__ == "__main__":
    unittest.main(argv=[sys.argv[0], "-v", *sys.argv[3:]])
