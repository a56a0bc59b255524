"""Every kind of executable is recorded, unmodified."""

import os
import shutil

from harness import EXACT_COUNT, PROGRAMS, SOURCE, SystemTest, cases, cpu_has

WORKLOADS = SOURCE / "bench/workloads.sh"


class Programs(SystemTest):
    @cases({kind: kind for kind in ["dynamic", "static", "pie", "static_pie"]})
    def test_linked(self, kind):
        self.record_like_native(PROGRAMS / f"sort_{kind}")
        self.assertEqual(self.functions()["main"]["calls"], 1)

    def test_stripped(self):
        self.record_like_native(PROGRAMS / "sort_stripped")
        functions = self.functions()
        self.assertNotIn("main", functions)
        self.assertIn("qsort", functions)

    def test_run_by_the_loader(self):
        self.record_like_native("/lib64/ld-linux-x86-64.so.2", PROGRAMS / "sort_pie")

    def test_found_on_the_path(self):
        shutil.copy(PROGRAMS / "exact_count", self.folder / "counted")
        self.record("counted", env={"PATH": f"/no/such/folder:{self.folder}"})
        self.assertEqual(self.info()["instructions"], EXACT_COUNT)

    def test_shell_script(self):
        script = self.write_program("script", b'#!/bin/sh -e\necho "$0" "$@" | tr a-z A-Z\nexit 3')
        self.assertIn(b"ONE TWO", self.record_like_native(script, "one", "two", status=3))

    def test_nested_interpreters(self):
        inner = self.write_program("inner", b"#! %s  two words \n" % bytes(PROGRAMS / "inspect"))
        outer = self.write_program("outer", b"#!%s\n" % bytes(inner))
        self.assertIn(b"argument two words\0", self.record_like_native(outer, "last"))

    def test_script_without_interpreter_line(self):
        script = self.write_program("plain", b"echo run by the shell\n")
        self.assertEqual(self.record("sh", "-c", script).stdout, b"run by the shell\n")

    def test_removed_program_finds_its_name(self):
        program = self.folder / "python"
        shutil.copy(os.path.realpath("/usr/bin/python3"), program)
        script = "import os; os.unlink('python'); print(os.readlink('/proc/self/exe'))"
        output = self.record(program, "-c", script).stdout
        self.assertEqual(output, b"%s (deleted)\n" % bytes(program))

    def test_replaced_program_executes_itself(self):
        probe = "stat -L /proc/$$/map_files/*; exit $?"
        if self.execute("sh", "-c", probe, status=None).returncode:
            self.skipTest("it needs CAP_CHECKPOINT_RESTORE")
        shutil.copy("/bin/sh", self.folder / "shell")
        script = "rm shell; cp /bin/false shell; exec /proc/self/exe -c 'echo the original'"
        self.assertEqual(self.record("./shell", "-c", script).stdout, b"the original\n")
        self.assert_whole()

    def test_vdso(self):
        base = int(self.record(PROGRAMS / "vdso").stdout, 16)
        if not base:
            self.skipTest("this kernel has no vDSO")
        self.assertTrue(any(base <= address < base + 0x4000 for address in self.addresses()))

    def test_avx512(self):
        if not cpu_has("avx512f"):
            self.skipTest("this CPU has no AVX-512")
        self.record_like_native(PROGRAMS / "avx512")

    def test_library_replaced_at_the_same_address(self):
        triple, quintuple = (PROGRAMS / f"libplugin_{name}.so" for name in ["triple", "quintuple"])
        output = self.record_like_native(PROGRAMS / "plugin_host", triple, quintuple, triple)
        self.assertEqual(output, b"31 same address\n51 same address\n31 same address\n")
        functions = self.functions()
        self.assertEqual((functions["triple"]["calls"], functions["quintuple"]["calls"]), (2, 1))

    @cases({name: name for name in ["gzip", "bzip2", "xz", "sqlite", "lua", "python", "cc1"]})
    def test_workload(self, name):
        self.execute(WORKLOADS, "prepare", self.folder, "2")
        command = self.execute(WORKLOADS, "command", name, self.folder).stdout.split()
        self.assertTrue(self.record_like_native(*command))

    def test_unprivileged(self):
        counted, children, threads = self.drop_privileges(
            *(PROGRAMS / name for name in ["exact_count", "children", "threads"])
        )
        self.assertNotEqual(self.record_like_native("id", "-u"), b"0\n")
        self.record_like_native(children, counted)
        self.record_like_native(threads)
        self.record(counted)
        self.assertEqual(self.info()["instructions"], EXACT_COUNT)
