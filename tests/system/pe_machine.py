"""A made-up Windows machine that writes Intel PT with no sideband. Its programs are random, and
are linked into real PE files by ld. It knows every instruction that it ran."""

import random
import struct
from collections import Counter
from dataclasses import dataclass, field

PROGRAM_BASE = 0x140000000
KERNEL_BASE = 0xFFFFF80000000000
TEXT = 0x1000
PSB = b"\x02\x82" * 8
PSB_PERIOD = 2048
TIP, FUP, PGD = 0x0D, 0x1D, 0x01
ENCODINGS = {
    "nop": b"\x90", "add": b"\x48\x01\xd8", "load": b"\x48\x8b\x44\x24\x08",
    "branch": b"\x0f\x85", "call": b"\xe8", "dispatch": b"\xff\xd0", "return": b"\xc3",
    "jump": b"\xe9", "write_cr3": b"\x0f\x22\xd8", "iret": b"\x48\xcf",
}
DIRECT = ("branch", "call", "jump")


class Image:
    """`functions` maps names to lists of (operation, target). A target is a function's name, or a
    number of instructions to skip."""

    def __init__(self, base, functions):
        self.base = base
        self.entries = {}
        listing = []
        address = base + TEXT
        for name, body in functions.items():
            self.entries[name] = address
            for operation, target in body:
                listing.append((address, operation, target))
                address += len(ENCODINGS[operation]) + 4 * (operation in DIRECT)

        self.instructions = {}
        self.bytes = b""
        for index, (address, operation, target) in enumerate(listing):
            code = ENCODINGS[operation]
            if operation in DIRECT:
                target = self.entries.get(target) or listing[index + 1 + target][0]
                code += struct.pack("<i", target - address - len(code) - 4)
            self.instructions[address] = (operation, target, address + len(code))
            self.bytes += code

    def assembly(self):
        starts = [entry - self.base - TEXT for entry in self.entries.values()]
        parts = zip(self.entries, starts, starts[1:] + [len(self.bytes)])
        return "".join(f".globl {name}\n{name}: .byte {','.join(map(str, self.bytes[start:end]))}\n"
                       for name, start, end in parts)


def random_program(name, generator):
    """Functions call only later ones, and the first goes on for ever."""
    names = [f"{name}_{number}" for number in range(8)]
    functions = {}
    for index, function in enumerate(names):
        body = []
        for _ in range(generator.randrange(2, 5)):
            body += [(generator.choice(["nop", "add", "load"]), None), ("branch", 1)]
            later = names[index + 1:]
            calls = [("call", generator.choice(later)), ("dispatch", later)] if later else []
            body.append(generator.choice(calls + [("add", None)]))
        functions[function] = body + [("add", None), ("return", None)]
    functions[names[0]][-1:] = [("dispatch", names[1:]), ("jump", names[0])]
    return Image(PROGRAM_BASE, functions)


KERNEL = Image(KERNEL_BASE, {"KiSwap": [("add", None), ("write_cr3", None), ("iret", None)]})


@dataclass
class Process:
    image: Image
    cr3: int
    vmcs: int = 0
    address: int = PROGRAM_BASE + TEXT
    stack: list = field(default_factory=list)
    ran: list = field(default_factory=list)
    calls: Counter = field(default_factory=Counter)


class Cpu:
    def __init__(self, machine, process):
        self.machine = machine
        self.process = process
        self.trace = bytearray()
        self.ran = []
        self.bits = 1
        self.put_psb()

    def flush(self):
        if self.bits > 1:
            self.trace.append(self.bits << 1)
        self.bits = 1

    def put_bit(self, taken):
        self.bits = self.bits << 1 | taken
        if self.bits >> 6:
            self.flush()

    def put_address(self, opcode, address):
        self.flush()
        form, size = (1, 2) if address >> 16 == self.last >> 16 else (3, 6)
        self.trace += bytes([opcode | form << 5]) + struct.pack("<Q", address)[:size]
        self.last = address

    def put_time(self):
        self.machine.time += 1000
        self.trace += b"\x19" + struct.pack("<Q", self.machine.time)[:7]

    def put_paging(self):
        self.flush()
        if self.process.vmcs:
            self.trace += b"\x02\xc8" + struct.pack("<Q", self.process.vmcs >> 12)[:5]
        payload = self.process.cr3 >> 4 | bool(self.process.vmcs)
        self.trace += b"\x02\x43" + struct.pack("<Q", payload)[:6]

    def put_psb(self):
        self.flush()
        self.last_psb = len(self.trace)
        self.trace += PSB
        self.last = self.compressible = 0
        self.put_time()
        self.put_paging()
        self.trace += b"\x99\x01"
        self.put_address(FUP, self.process.address)
        self.trace += b"\x02\x23"

    def note(self, address):
        self.ran.append(address)
        self.process.ran.append(address)

    def step(self):
        process, generator = self.process, self.machine.generator
        operation, target, after = process.image.instructions[process.address]
        self.note(process.address)
        process.address = after
        if operation == "branch":
            taken = generator.random() < 0.4
            self.put_bit(taken)
            process.address = target if taken else after
        elif operation == "return":
            process.address = process.stack.pop()
            if self.compressible:
                self.compressible -= 1
                self.put_bit(True)
            else:
                self.put_address(TIP, process.address)
        elif operation == "dispatch":
            process.address = process.image.entries[generator.choice(target)]
            self.put_address(TIP, process.address)
        elif target:
            process.address = target
        if operation in ("call", "dispatch"):
            process.stack.append(after)
            process.calls[process.address] += 1
            self.compressible += 1
        if len(self.trace) - self.last_psb > PSB_PERIOD:
            self.put_psb()

    def switch_to(self, process):
        first, write_cr3, iret = KERNEL.instructions
        self.put_address(FUP, self.process.address)
        self.put_address(TIP, first)
        self.note(first)
        self.note(write_cr3)
        self.process = process
        self.put_time()
        self.put_paging()
        self.note(iret)
        self.put_address(TIP, process.address)
        self.compressible = 0

    def stop(self):
        self.put_address(FUP, self.process.address)
        self.trace.append(PGD)


class Machine:
    """Three processes, all at one address, on two CPUs. The third is in a guest, and has the CR3
    of the second."""

    NAMES = ("alpha", "beta", "gamma")

    def __init__(self, seed):
        self.generator = random.Random(seed)
        self.time = 10 ** 12
        images = [random_program(name, self.generator) for name in self.NAMES]
        self.processes = [Process(images[0], 0x1AA000), Process(images[1], 0x7F3000),
                          Process(images[2], 0x7F3000, vmcs=0x55000)]
        self.waiting = self.processes[2]
        self.cpus = [Cpu(self, process) for process in self.processes[:2]]

    def run(self, turns):
        for _ in range(turns):
            cpu = self.generator.choice(self.cpus)
            for _ in range(self.generator.randrange(100, 1500)):
                cpu.step()
            previous = cpu.process
            cpu.switch_to(self.waiting)
            self.waiting = previous
