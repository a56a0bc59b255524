"""The text of a random program, and the random choices that all its parts make."""

import random
from dataclasses import dataclass

DATA_SIZE = 1024
CONDITIONS = "o no b ae e ne be a s ns p np l ge le g".split()


@dataclass(frozen=True)
class Register:
    """One general register, by the names of its four widths."""

    q: str
    d: str
    w: str
    b: str


RAX, RBX, RCX, RDX = (Register(f"%r{x}x", f"%e{x}x", f"%{x}x", f"%{x}l") for x in "abcd")
RSI, RDI, RBP = (Register(f"%r{x}", f"%e{x}", f"%{x}", f"%{x}l") for x in ("si", "di", "bp"))
NUMBERED = [Register(f"%r{n}", f"%r{n}d", f"%r{n}w", f"%r{n}b") for n in range(8, 16)]
R11 = NUMBERED[3]
REGISTERS = [RAX, RBX, RCX, RDX, RSI, RDI, RBP, *NUMBERED]
# A translator steals or borrows these, so they get most of the traffic.
FAVOURED = REGISTERS + [R11] * 8 + [RAX] * 3 + [RCX] * 3


class Assembly:
    """Collects lines, and labels each instruction so that its address can be listed."""

    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed)
        self.lines: list[str] = []
        self.instructions = 0
        self.labels = 0

    def emit(self, *instructions: str) -> None:
        for instruction in instructions:
            self.lines.append(f".Li{self.instructions}:\t{instruction}")
            self.instructions += 1

    def directive(self, *lines: str) -> None:
        self.lines.extend(lines)

    def label(self) -> str:
        self.labels += 1
        return f".L{self.labels}"

    def place(self, label: str) -> None:
        self.lines.append(f"{label}:")

    def slot(self) -> str:
        """A new rip-relative quadword that is not hashed, so it may hold an address."""
        name = self.label()
        self.directive(f"\t.lcomm {name}, 8")
        return f"{name}(%rip)"

    def register(self, *excluded: Register) -> Register:
        return self.random.choice([r for r in FAVOURED if r not in excluded])

    def memory(self, alignment: int = 1) -> str:
        """A rip-relative operand in the hashed data, with room for 64 bytes."""
        return f"data+{self.random.randrange(0, DATA_SIZE - 64, alignment)}(%rip)"

    def condition(self) -> str:
        return self.random.choice(CONDITIONS)

    def immediate(self, bits: int) -> str:
        return f"${self.random.randrange(-(1 << bits - 1), 1 << bits - 1)}"

    # None of what follows changes a flag.

    def fold(self, *registers: Register) -> None:
        """Mixes registers into the hash."""
        for register in registers:
            spare = self.register(register)
            self.emit(
                f"mov {spare.q}, spill(%rip)",
                f"mov hash(%rip), {spare.d}",
                f"crc32q {register.q}, {spare.q}",
                f"mov {spare.d}, hash(%rip)",
                f"mov spill(%rip), {spare.q}",
            )

    def fold_flags(self) -> None:
        self.emit("lahf", "seto %al")
        self.fold(RAX)

    def fold_address(self, register: Register, base: str, *live: Register) -> None:
        """Hashes an address as its distance from `base`, and replaces it with data."""
        spare = self.register(register, *live)
        self.emit(
            f"lea {base}(%rip), {spare.q}",
            f"not {spare.q}",
            f"lea 1({register.q},{spare.q}), {register.q}",
            f"mov {self.memory()}, {spare.q}",
        )
        self.fold(register)
        self.emit(f"mov {self.memory()}, {register.q}")
