"""who-wrote, against programs that know their own last writer."""

import json
import random
import signal

from harness import BUILD, PROGRAMS, SOURCE, SystemTest, cases

SCENES = PROGRAMS / "write_scenes"


class Asking(SystemTest):
    def record_state(self, *command, status=0):
        return self.execute(
            self.backtrail, "record", "--state", "-o", self.trail, "--", *command, status=status
        )

    def ask(self, *arguments):
        return json.loads(self.read("who-wrote", "--json", *arguments).stdout)


def way_of(write):
    return next(name for name in write["stack"] if name.startswith("by_"))


class Stores(Asking):
    def record_steps(self, seed):
        """Each step's function, with the arena before and after it."""
        lines = self.record_state(PROGRAMS / "stores", str(seed)).stdout.decode().splitlines()
        names = [line.split()[0] for line in lines]
        arenas = [bytes.fromhex(line.split()[1]) for line in lines]
        return list(zip(names, [bytes(len(arenas[0])), *arenas], arenas))

    @staticmethod
    def changes(steps, offset, size):
        part = slice(offset, offset + size)
        return [(n, a[part].hex(), b[part].hex()) for n, a, b in steps if a[part] != b[part]]

    @cases({"one": 1, "two": 2})
    def test_every_write_is_listed(self, seed):
        steps = self.record_steps(seed)
        chooser = random.Random(seed)
        for offset, size in [(0, 160), *((chooser.randrange(120), n) for n in (1, 3, 8, 20))]:
            writes = self.ask("--all", f"arena+{offset}:{size}")["writes"]
            found = [(way_of(w), w["old_bytes"], w["new_bytes"]) for w in writes if "stack" in w]
            self.assertEqual(found, self.changes(steps, offset, size), (offset, size))
        self.assertEqual({n for n, _, _ in self.changes(steps, 0, 160)}, {n for n, _, _ in steps})

    def test_no_write_goes_unseen_in_a_real_program(self):
        """One that was missed would show as a change outside the span of the one before."""
        self.record_state("sort", SOURCE / "README.md")
        writes = self.ask("--all", "*rsp-700:600")["writes"]
        self.assertGreater(len(writes), 500)
        for write in writes[1:]:
            start = 2 * write["written_offset"]
            end = start + 2 * write["written_size"]
            old, new = write["old_bytes"], write["new_bytes"]
            self.assertEqual(old[:start] + old[end:], new[:start] + new[end:], write["position"])

    def test_before_steps_back_through_them(self):
        steps = self.record_steps(3)
        before = []
        for change in self.changes(steps, 50, 2)[:-9:-1]:
            write = self.ask("arena+50:2", *before)
            self.assertEqual((way_of(write), write["old_bytes"], write["new_bytes"]), change)
            before = ["--before", write["position"]]


class Memory(Asking):
    def assert_write(self, write, function, old, new):
        self.assertEqual((write["function"], write["old"], write["new"]), (function, old, new))

    def test_a_write_that_changes_nothing(self):
        self.record_state(SCENES, "same_value")
        write = self.ask("target")
        self.assert_write(write, "set_again", "0x5", "0x5")
        self.assertEqual(self.ask(write["address"] + ":8"), write)
        self.assertIn("scenes.c", write["file"])
        text = self.read("who-wrote", "target").stdout.decode()
        self.assertRegex(text, rf"\(target\) was written at {write['position']}, in write_scenes")
        self.assertIn("target = value;", text)

    def test_members(self):
        addresses = self.record_state(SCENES, "members").stdout.decode().split()
        names = ["bank.grid[2][3]", "bank.first[1].name[4]", "bank.first->audit"]
        found = [(w["address"], w["size"], w["function"]) for w in map(self.ask, names)]
        self.assertEqual(found, list(zip(addresses, (2, 1, 8), ["members"] * 3)))
        self.assert_says(self.read("who-wrote", "bank.gird", status=1), "no such member")
        self.assert_says(self.read("who-wrote", "bank.tag->x", status=1), "not a pointer")

    def test_reads_can_be_watched_too(self):
        self.record_state(SCENES, "reads")
        address = self.ask("target")["address"]
        output = self.execute(BUILD / "print_accesses", self.trail, address, "8").stdout.decode()
        hits = [(int(line.split()[0][2:]), line[-1]) for line in output.splitlines()][-5:]
        self.assertEqual(
            [(index - hits[0][0], kind) for index, kind in hits],
            [(0, "r"), (2, "w"), (4, "r"), (5, "w"), (8, "r")],
        )

    def test_never_written(self):
        self.record_state(SCENES, "same_value")
        write = self.ask("untouched")
        self.assertEqual(write["new"], hex(77))
        self.assertNotIn("stack", write)
        self.assertIn(b"was not written since", self.read("who-wrote", "untouched").stdout)
        self.assertEqual(self.ask("0x1000:4")["writer"], "none")

    def test_hot_address_long_ago(self):
        rounds = 3_000_000
        self.record_state(SCENES, "hot", str(rounds))
        self.assert_write(self.ask("target"), "set_first", hex(rounds - 1), hex(rounds))

    def test_all_of_a_hot_address(self):
        self.record_state(SCENES, "hot", "40000")
        rows = self.read("who-wrote", "--all", "target").stdout.decode().splitlines()
        values = [int(row.split()[3], 16) for row in rows if "set_first" in row]
        self.assertEqual(values, list(range(1, 40001)))

    def test_threads(self):
        self.record_state(SCENES, "threads")
        write = self.ask("target")
        self.assert_write(write, "set_again", "0x1", "0x2")
        self.assertEqual(write["stream"], 2)
        self.assertEqual(self.ask("own")["new"], "0x1")
        self.assertEqual(self.ask("own", "--stream", "2")["new"], "0x2")

    def test_a_child_has_its_parents_writes(self):
        self.record_state(SCENES, "forks")
        self.assert_write(self.ask("target"), "set_again", "0x1", "0x2")
        self.assert_write(self.ask("target", "--stream", "2"), "set_first", "0x0", "0x1")
        self.assertEqual(self.ask("target", "--all", "--stream", "2")["writes"][-1]["new"], "0x1")

    @cases(
        {
            "fresh": ("fresh", "mapping", "mmap", "0x0"),
            "discarded": ("discarded", "discarding", "madvise", "0x0"),
            "moved": ("moved", "instruction", None, "0x9"),
            "shared": ("shared", "other process", None, "0x9"),
        }
    )
    def test_mapping(self, case):
        self.record_state(SCENES, case[0])
        write = self.ask("*region+8:1")
        self.assertEqual((write["writer"], write.get("syscall"), write["new"]), case[1:])

    def test_a_string_store_that_faulted_half_way(self):
        self.record_state(SCENES, "cut_short", status=128 + signal.SIGSEGV)
        self.assert_write(self.ask("*region+4095:1"), "fill_too_far", "0x0", "0x7")


class Registers(Asking):
    def test_past_a_signal_handler(self):
        self.record_state(SCENES, "registers", status=128 + signal.SIGILL)
        write = self.ask("r8")
        self.assertEqual((write["function"], write["new"]), ("registers", hex(11)))
        write = self.ask("$r13")
        self.assertEqual((write["writer"], write["old"], write["new"]), ("kernel", "0xc", "0x21"))
        write = self.ask("rax")
        self.assertEqual((write["syscall"], write["new"]), ("getpid", hex(write["pid"])))
        self.assertEqual(self.ask("xmm3")["new_bytes"], "8899665544332211" + "00" * 8)
        whole, low = self.ask("rbx"), self.ask("$bl")
        self.assertEqual((whole["old"], whole["new"]), ("0x1122334455667788", "0x1122334455669988"))
        self.assertEqual(int(low["position"][2:]), int(whole["position"][2:]) - 1)

    def test_chain_through_every_kind_of_copy(self):
        self.record_state(SCENES, "relay", "1000")
        chain = self.ask("--chain", "target")["chain"]
        made = 1000 * 0x10001
        places = [link.get("register", "memory") for link in chain]
        self.assertEqual(
            places[:14],
            "memory xmm0 xmm2 rdi rdi rsi rsi rcx memory memory xmm1 xmm0 memory memory".split(),
        )
        self.assertEqual(
            [int(link["new"], 16) - made for link in chain[:14]], [16] * 6 + [24] + [0] * 7
        )
        self.assertEqual((chain[-1]["kind"], chain[-1]["function"]), ("origin", "make_value"))


class BadInput(Asking):
    def test_refusals(self):
        self.record(SCENES, "fresh")
        self.assert_says(self.read("who-wrote", "target", status=1), "record with --state")
        self.record_state(SCENES, "fresh")
        for arguments, status, complaint in [
            (["target:0"], 2, "from 1 to 4096"),
            (["12abc"], 2, "not an address"),
            (["target", "--all", "--chain"], 2, "--all"),
            (["targte"], 1, "target"),
            (["$rip"], 1, "not a general"),
            (["eax:8"], 1, r"write \*eax"),
            (["rax", "--all"], 1, "is for memory"),
            (["target", "--before", "9:1"], 1, "stream"),
        ]:
            self.assert_says(self.read("who-wrote", *arguments, status=status), complaint)
        result = self.execute(self.backtrail, "who-wrote", status=2)
        self.assert_says(result, "EXPRESSION is missing")
