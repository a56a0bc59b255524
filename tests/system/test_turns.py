"""BTS and CoreSight have no times: whose each part of the trace is, and whose is missing."""

import struct

import perf_data
from hardware import BTS_INFO, HardwareTest
from harness import cases
from perf_data import IN_KERNEL, RAW_CORESIGHT, SWITCH, SWITCH_OUT, TRUNCATED, Capture, words

START, ELSEWHERE = 0x400000, 0x500000
CODE_AT = 0x80
BARRIER = b"\xff\xff\xff\x7f" * 4


def elf(machine, code):
    """A program that is linked at START, and starts with its code."""
    size = CODE_AT + len(code)
    return (b"\x7fELF\2\1\1".ljust(16, b"\0") +
            struct.pack("<HHIQQQIHHHHHH", 2, machine, 1, START + CODE_AT, 64, 0, 0, 64, 56, 1,
                        0, 0, 0) +
            struct.pack("<IIQQQQQQ", 1, 5, 0, START, START, size, size, 1)
            ).ljust(CODE_AT, b"\0") + code


class Bts:
    """Its programs are some nops, a system call, and a jump back."""

    @staticmethod
    def describe(capture, snapshot=0):
        capture.info(*BTS_INFO, snapshot)

    @staticmethod
    def program(nops):
        return elf(62, b"\x90" * nops + b"\x0f\x05\xeb" + struct.pack("b", -nops - 4))

    @staticmethod
    def run(nops, base=START, tid=0):
        """The trace of one round up to the system call, and its addresses."""
        entry = base + CODE_AT
        return (words(IN_KERNEL, entry, 0, entry + nops, IN_KERNEL, 0),
                list(range(entry, entry + nops + 1)))

    flags = 0


class Ete:
    """Its programs are some nops and an indirect branch."""

    @staticmethod
    def describe(capture, snapshot=0):
        capture.info(3, 1, perf_data.PMU << 32 | 2, snapshot, *(
            word for cpu in (0, 1) for word in (perf_data.ETE_MAGIC, cpu, 8, 0x41, 0x10 + cpu,
                                                0x8000AA1, 0x4100FFF0, 0xC0001088, 0, 0,
                                                0x47705A13)))

    @staticmethod
    def program(nops):
        return elf(183, struct.pack(f"<{nops + 1}I", *[0xD503201F] * nops, 0xD61F0000))

    @staticmethod
    def run(nops, base=START, tid=0):
        """A-sync, trace info, trace on, an address with its context, and an atom."""
        entry = base + CODE_AT
        address = struct.pack("<BB6s", entry >> 2 & 0x7F, entry >> 9 & 0x7F,
                              (entry >> 16).to_bytes(6, "little"))
        opening = bytes(11) + b"\x80\x01\x00\x04\x85"
        return (opening + address + struct.pack("<BIB", 0xB0, tid, 0xF7),
                list(range(entry, entry + 4 * nops + 4, 4)))

    flags = RAW_CORESIGHT


def frames(cpu, data):
    """Each starts with the unit's id. The last is filled with ETE's packets that mean nothing."""
    result = b""
    for at in range(0, len(data), 14):
        frame = bytes([(0x10 + cpu) << 1 | 1]) + data[at:at + 14].ljust(14, b"\x70")
        low_bits = sum((frame[i] & 1) << i // 2 for i in range(2, 15, 2))
        result += bytes(byte & ~1 if i and i % 2 == 0 else byte for i, byte in enumerate(frame))
        result += bytes([low_bits])
    return result


SOURCES = {"bts": Bts, "coresight": Ete}


class TurnsTest(HardwareTest):
    def begin(self, source, snapshot=0):
        """Process 7 has the threads 7 to 10."""
        self.source, self.capture = source, Capture()
        source.describe(self.capture, snapshot)
        self.load(7, 2)
        for tid in (8, 9, 10):
            self.capture.fork(7, 7, tid)
        self.capture.add(SWITCH, b"", 7, misc=SWITCH_OUT)
        self.trace, self.ran = source.run(2)
        self.capture.trace(self.trace, 7, flags=source.flags, told=not snapshot)

    def load(self, pid, nops, base=START, cpu=0):
        self.capture.execute(pid, f"nops{nops}", cpu)
        self.capture.map(pid, base, 0x1000, 0, self.write(f"nops{nops}", self.source.program(nops)),
                         cpu)

    def turn(self, tid, cpu=0, trace=None, flags=0, pid=7):
        self.capture.add(SWITCH, b"", pid, tid, cpu)
        self.capture.add(SWITCH, b"", pid, tid, cpu, misc=SWITCH_OUT)
        if trace is not None:
            self.capture.trace(trace, pid, cpu, flags, tid=tid)

    def traced_turn(self, tid, cpu=0, flags=0):
        self.turn(tid, cpu, self.trace, self.source.flags | flags)

    def outline(self):
        """For each thread, its instructions' addresses and its lost gaps, in order."""
        self.result = self.imports(self.write("perf.data", self.capture.file()))
        outlines = {}
        for thread in self.info()["threads"]:
            outline = outlines.setdefault(thread["tid"], [])
            for item in self.items("--stream", str(thread["id"])):
                if item["kind"] == "instruction":
                    outline.append(int(item["address"], 16))
                elif item.get("reason") == "lost" and outline[-1:] != ["lost"]:
                    outline.append("lost")
        return {tid: outline for tid, outline in outlines.items() if outline}


class Loss(TurnsTest):
    @cases(SOURCES)
    def test_a_full_buffer(self, source):
        """Tracing may have come back in the middle of thread 10's turn."""
        self.begin(source)
        self.traced_turn(8, flags=TRUNCATED)
        self.turn(9)
        self.traced_turn(9, cpu=1)
        self.traced_turn(10)
        self.turn(9)
        self.assertEqual(self.outline(), {7: self.ran, 8: [*self.ran, "lost"],
                                          9: ["lost", *self.ran], 10: ["lost", *self.ran]})

    @cases(SOURCES)
    def test_a_buffer_that_stays_full(self, source):
        self.begin(source)
        self.turn(8, cpu=1, trace=b"", flags=TRUNCATED)
        self.turn(9, cpu=1)
        self.assertEqual(self.outline(), {7: self.ran, 8: ["lost"], 9: ["lost"]})

    @cases(SOURCES)
    def test_trace_whose_record_was_lost(self, source):
        self.begin(source)
        self.capture.add(SWITCH, b"", 7, 8)
        self.capture.trace(self.trace, 7, told=False)
        self.capture.add(perf_data.LOST, words(1, 2), 7)
        self.traced_turn(9)
        self.assertEqual(self.outline(), {7: self.ran, 8: ["lost"], 9: ["lost", *self.ran]})

    @cases(SOURCES)
    def test_a_cpu_whose_trace_never_came(self, source):
        self.begin(source)
        self.traced_turn(8, cpu=1)
        del self.capture.records[-2]
        self.assertEqual(self.outline(), {7: self.ran, 8: ["lost"]})
        self.assert_says(self.result, "lacks all the trace of some CPUs")


class SharedSink(TurnsTest):
    """The sink is emptied into the ring of the CPU that stops last."""

    def setUp(self):
        super().setUp()
        self.begin(Ete)

    def test_each_cpu_has_its_own_thread(self):
        self.turn(8, cpu=1)
        self.turn(9, trace=frames(1, self.trace) + frames(0, self.trace))
        self.assertEqual(self.outline(), dict.fromkeys((7, 8, 9), self.ran))
        self.assertNotIn(b"context ids", self.result.stderr)

    def test_context_ids_tell_threads_apart(self):
        self.turn(8, cpu=1)
        self.turn(9, cpu=1)
        self.turn(10, trace=frames(1, Ete.run(2, tid=8)[0] + Ete.run(2, tid=9)[0]) +
                  frames(0, self.trace))
        self.assertEqual(self.outline(), dict.fromkeys((7, 8, 9, 10), self.ran))

    def test_without_them_no_thread_is_named(self):
        self.turn(8, cpu=1)
        self.turn(9, cpu=1)
        self.turn(10, trace=frames(1, self.trace * 2) + frames(0, self.trace))
        self.assertEqual(self.outline(),
                         {7: self.ran, 8: ["lost"], 9: ["lost"], 10: self.ran, 0: self.ran * 2})
        self.assert_says(self.result, "no context ids.*names none")

    def test_nor_is_the_code_of_one_process_taken_for_anothers(self):
        self.capture.fork(7, 20, 20)
        self.turn(8, cpu=1)
        self.turn(20, cpu=1, pid=20)
        self.turn(10, trace=frames(1, self.trace * 2) + frames(0, self.trace))
        self.assertEqual(self.outline(), {7: self.ran, 8: ["lost"], 20: ["lost"], 10: self.ran})

    def test_with_no_switches_the_thread_is_a_guess(self):
        self.turn(8, trace=frames(1, self.trace))
        self.outline()
        self.assert_says(self.result, "may be given to the wrong thread")

    def test_a_sink_that_wrapped(self):
        self.turn(8, cpu=1)
        self.turn(9, trace=BARRIER + frames(0, self.trace))
        self.assertEqual(self.outline(), {7: self.ran, 8: ["lost"], 9: ["lost", *self.ran]})


class Exec(TurnsTest):
    """The kernel does not stop the trace at an exec, so one piece of it holds both programs."""

    def exec_in_a_turn(self, source, base):
        self.begin(source)
        self.capture.fork(7, 20, 20)
        self.capture.add(SWITCH, b"", 20)
        self.load(20, 5, base)
        trace, ran = source.run(5, base)
        self.capture.trace(self.trace + trace, 20, flags=source.flags)
        return ran

    @cases({"bts": (Bts, ELSEWHERE), "bts_at_one_address": (Bts, START),
            "coresight": (Ete, ELSEWHERE)})
    def test_each_program_has_its_own_code(self, case):
        ran = self.exec_in_a_turn(*case)
        self.assertEqual(self.outline()[20], self.ran + ran)
        self.assertEqual([item["position"] for item in self.items("--events", "--pid", "20")
                          if item["event"] == "exec"], [f"1:{2 * len(self.ran) + 1}"])
        self.assert_whole()

    def test_coresight_at_one_address_is_a_gap(self):
        self.exec_in_a_turn(Ete, START)
        self.assertEqual(self.outline()[20], [*self.ran, "lost"])
