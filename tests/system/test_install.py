"""What is installed or packaged works away from the checkout, wherever it is put."""

import os
import shlex
import shutil

from harness import BUILD, ENVIRONMENT, EXACT_COUNT, PROGRAMS, SOURCE, SystemTest

EXPECTED_FILES = [
    "share/man/man1/backtrail.1*",
    "share/bash-completion/completions/backtrail",
    "share/zsh/*/_backtrail",
    "share/fish/vendor_completions.d/backtrail.fish",
    "share/doc/backtrail/copyright",
    "share/doc/backtrail/docs/format.md",
]


class Install(SystemTest):
    def assert_usable(self, prefix):
        for pattern in EXPECTED_FILES:
            self.assertTrue(list(prefix.glob(pattern)), pattern)

        self.backtrail = self.folder / "link-to-backtrail"
        self.backtrail.symlink_to(prefix / "bin/backtrail")
        maps = self.record("cat", "/proc/self/maps").stdout
        self.assertNotIn(bytes(BUILD), maps)
        self.record(PROGRAMS / "exact_count")
        self.assertEqual(self.info()["instructions"], EXACT_COUNT)

        environment = {
            **ENVIRONMENT,
            "PKG_CONFIG_PATH": prefix / "lib/pkgconfig",
            "LD_LIBRARY_PATH": prefix / "lib",
        }
        flags = self.execute("pkg-config", "--cflags", "--libs", "backtrail", env=environment)
        example = prefix / "share/doc/backtrail/examples/walk.c"
        self.execute("gcc", example, "-o", "walk", *shlex.split(flags.stdout.decode()))
        output = self.execute("./walk", self.trail, env=environment).stdout
        self.assertIn(b"%d" % EXACT_COUNT, output)

    def test_prefix_that_is_then_moved(self):
        first, second = self.folder / "first", self.folder / "second"
        self.execute("cmake", "--install", BUILD, "--prefix", first, env=os.environ)
        first.rename(second)
        self.assert_usable(second)
        for header in SOURCE.glob("include/backtrail/*.h"):
            for language in ("c", "c++"):
                self.execute(
                    "gcc", "-x", language, "-fsyntax-only", "-Wall", "-Werror", "-I",
                    second / "include", "-", input=f"#include <backtrail/{header.name}>".encode(),
                )

    def test_missing_runtime_is_named(self):
        self.backtrail = shutil.copy(self.backtrail, self.folder)
        self.assert_says(self.record("true", status=125), "backtrail-runtime")

    def test_debian_package(self):
        if not shutil.which("dpkg-shlibdeps"):
            self.skipTest("it needs dpkg-dev")
        self.execute("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", ".", env=os.environ)
        [package] = self.folder.glob("*.deb")
        depends = self.execute("dpkg-deb", "--field", package, "Depends").stdout
        for library in (b"libc6", b"libzydis", b"libzstd", b"libdw"):
            self.assertIn(library, depends)
        self.execute("dpkg-deb", "--extract", package, "root")
        self.assert_usable(self.folder / "root/usr")
