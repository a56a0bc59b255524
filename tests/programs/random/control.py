"""Control flow. Functions call only earlier ones and loops are counted, so programs end."""

from collections.abc import Callable
from dataclasses import dataclass

import straight
from assembly import RCX, REGISTERS, Assembly, Register

DEPTH_MAX = 3
CALLEE_COST_MAX = 500


@dataclass(frozen=True)
class Function:
    name: str
    arguments: int  # quadwords that its `ret` pops
    cost: int  # roughly, the instructions that one call executes


class Generator:
    """Emits functions. Only data instructions change flags, so they are live at every branch."""

    def __init__(self, a: Assembly, features: set[str], pie: bool, faults: bool) -> None:
        self.a = a
        self.pie = pie
        self.straight = straight.pieces_for(features)
        self.functions: list[Function] = []
        self.hidden_cost = 0
        self.depth = 0
        self.red_zone_live = False
        self.stackless: list[Callable[[], None]] = [
            *[self.conditional] * 4, self.counted_loop, self.loop_instruction, self.rcx_branch,
            self.indirect_jump, self.indirect_jump, self.jump_table, self.side_exits,
            self.special, *[self.fault] * faults,
        ]
        self.using_stack: list[Callable[[], None]] = [
            *[self.call] * 4, self.push_pop, self.red_zone, self.jump_by_return,
        ]

    def run(self, count: int) -> None:
        for _ in range(count):
            self.a.random.choice(self.straight)(self.a)

    def block(self) -> None:
        """Starts by checking, often, the flags that the branch before it had to keep."""
        if self.a.random.random() < 0.4:
            self.a.fold_flags()
        self.run(self.a.random.randrange(4))
        if self.a.random.randrange(DEPTH_MAX) >= self.depth:
            self.construct()

    def construct(self) -> None:
        self.depth += 1
        self.a.random.choice(self.stackless + ([] if self.red_zone_live else self.using_stack))()
        self.depth -= 1

    def special(self) -> None:
        self.a.random.choice([straight.string_operation, straight.system_call])(self.a)

    def conditional(self) -> None:
        a = self.a
        otherwise, end = a.label(), a.label()
        a.emit(f"{a.random.choice(['', '', '{disp32} ', 'bnd '])}j{a.condition()} {otherwise}")
        self.block()
        if a.random.random() < 0.5:
            a.emit(f"jmp {end}")
        a.place(otherwise)
        self.block()
        a.place(end)

    def side_exits(self) -> None:
        """More conditional branches in a row than fit one superblock."""
        a = self.a
        end, selector = a.label(), a.register()
        count = a.random.randrange(8, 32)
        a.emit(f"movzbl {a.memory()}, {selector.d}")
        for exit_number in range(count):
            a.emit(f"cmp ${exit_number * 255 // count}, {selector.d}", f"jb {end}")
        a.place(end)
        a.fold_flags()

    def counted_loop(self) -> None:
        a = self.a
        top, counter = a.label(), a.slot()
        a.emit(f"movl ${a.random.randrange(2, 4)}, {counter}")
        a.place(top)
        self.block()
        a.emit(f"decl {counter}", f"jnz {top}")

    def loop_instruction(self) -> None:
        a = self.a
        top, again, end, counter = a.label(), a.label(), a.label(), a.slot()
        a.emit(f"mov ${a.random.randrange(1, 4)}, %ecx")
        if a.random.random() < 0.2:
            a.emit("loop .")
            return
        a.place(top)
        a.emit(f"mov %rcx, {counter}")
        self.block()
        kind = a.random.choice(["loop", "loope", "loopne", "addr32 loop"])
        a.emit(f"mov {counter}, %rcx", f"{kind} {again}", f"jmp {end}")
        a.place(again)
        a.emit(f"jmp {top}")
        a.place(end)
        a.fold(RCX)

    def rcx_branch(self) -> None:
        a = self.a
        zero = a.label()
        a.emit(f"movabs ${a.random.choice([0, 1 << 32])}, %rcx", f"set{a.condition()} %cl")
        a.emit(f"{a.random.choice(['jrcxz', 'jecxz'])} {zero}", f"not {a.register().q}")
        a.place(zero)
        a.fold_flags()

    def indirect_operand(self, first: str, second: str) -> tuple[str, Register | None]:
        """Picks one of two targets by the flags. Returns an operand that yields it, and the
        register, if any, that is left holding the address of `first` or of `pointer`."""
        a = self.a
        target = a.register()
        other = a.register(target)
        form = a.random.choice(["register", "slot", "base", "indexed", "stack"])
        a.emit(f"lea {first}(%rip), {target.q}")
        if form == "register":
            return f"*{target.q}", target
        a.emit(f"lea {second}(%rip), {other.q}", f"cmov{a.condition()} {other.q}, {target.q}")
        on_stack = form == "stack" and not self.red_zone_live
        place = "-8(%rsp)" if on_stack else "pointer(%rip)"
        a.emit(f"mov {target.q}, {place}")
        a.emit(f"mov {a.memory()}, {target.q}", f"mov {a.memory()}, {other.q}")
        if form in ("slot", "stack"):
            return f"*{place}", None
        a.emit(f"lea pointer(%rip), {target.q}")
        if form == "base":
            return f"*({target.q})", target
        a.emit(f"mov $3, {other.d}")
        return f"*-24({target.q},{other.q},8)", target

    def settle(self, operand: str, register: Register | None, target: str) -> None:
        """Checks that an indirect branch left its register alone, and drops the address."""
        if register:
            self.a.fold_address(register, "pointer" if "(" in operand else target)

    def indirect_jump(self) -> None:
        a = self.a
        targets = a.label(), a.label()
        end = a.label()
        operand, register = self.indirect_operand(*targets)
        a.emit(f"{a.random.choice(['', 'notrack '])}jmp {operand}", "ud2")
        for target in targets:
            a.place(target)
            self.settle(operand, register, target)
            self.block()
            a.emit(f"jmp {end}")
        a.place(end)

    def jump_table(self) -> None:
        a = self.a
        table, end, cases = a.label(), a.label(), [a.label() for _ in range(4)]
        index = a.register()
        base = a.register(index)
        absolute = not self.pie and a.random.random() < 0.5
        a.emit(f"mov $0, {index.d}", f"mov $0, {base.d}")
        a.emit(f"set{a.condition()} {index.b}", f"set{a.condition()} {base.b}")
        a.emit(f"lea ({base.q},{index.q},2), {index.d}")
        if absolute:
            a.emit(f"jmp *{table}(,{index.q},8)")
        else:
            a.emit(f"lea {table}(%rip), {base.q}", f"movslq ({base.q},{index.q},4), {index.q}")
            a.emit(f"lea ({base.q},{index.q}), {base.q}", f"jmp *{base.q}")
        # Data in the middle of the code, where translating ahead may stumble on it.
        a.place(table)
        a.directive(*(f"\t.quad {c}" if absolute else f"\t.long {c} - {table}" for c in cases))
        for case in cases:
            a.place(case)
            if not absolute:
                a.emit(f"mov {a.memory()}, {index.q}")
                a.fold_address(base, case)
            self.run(2)
            a.emit(f"jmp {end}")
        a.place(end)
        a.fold_flags()

    def call(self) -> None:
        cheap = [f for f in self.functions if f.cost < CALLEE_COST_MAX]
        if cheap:
            callee = self.a.random.choice(cheap)
            twin = self.a.random.choice([f for f in cheap if f.arguments == callee.arguments])
            self.call_one_of(callee, twin)

    def call_one_of(self, callee: Function, twin: Function) -> None:
        """An indirect call lands on a stub that drops the address from its register."""
        a = self.a
        self.hidden_cost += max(callee.cost, twin.cost)
        for _ in range(callee.arguments):
            a.emit(f"push {a.register().q}")
        if a.random.random() < 0.4:
            a.emit(f"call {callee.name}")
        else:
            entries = a.label(), a.label()
            operand, register = self.indirect_operand(*entries)
            a.emit(f"call {operand}")
            a.directive("\t.subsection 1")
            for entry, function in zip(entries, (callee, twin)):
                a.place(entry)
                self.settle(operand, register, entry)
                a.emit(f"jmp {function.name}")
            a.directive("\t.subsection 0")
        a.fold_flags()

    def jump_by_return(self) -> None:
        """A return that matches no call, or a call that is never returned from."""
        a = self.a
        target, register = a.label(), a.register()
        if a.random.random() < 0.5:
            a.emit(f"lea {target}(%rip), {register.q}", f"push {register.q}", "ret", "ud2")
            a.place(target)
        else:
            a.emit(f"call {target}")
            a.place(target)
            a.emit(f"pop {register.q}")
        a.fold_address(register, target)
        a.fold_flags()

    def push_pop(self) -> None:
        a = self.a
        a.emit(f"pushq {a.random.choice([a.register().q, a.memory(), a.immediate(32)])}")
        self.block()
        a.emit(f"popq {a.random.choice([a.register().q, a.memory()])}")

    def red_zone(self) -> None:
        a = self.a
        offsets = [8, 16, 8 * a.random.randrange(3, 16), 128]
        a.emit(*(f"mov {a.register().q}, -{offset}(%rsp)" for offset in offsets))
        self.red_zone_live = True
        self.construct()
        self.red_zone_live = False
        total = a.register()
        a.emit(*(f"adc -{offset}(%rsp), {total.q}" for offset in offsets))
        a.fold(total)

    def fault(self) -> None:
        a = self.a
        here, after, x = a.label(), a.label(), a.register()
        instruction, pc = a.random.choice([
            (f"adc ({x.q}), {a.register().q}", here),
            (f"mov {a.register().q}, 8({x.q})", here),
            (f"call *({x.q})", here),
            (f"jmp *16({x.q})", here),
            (f"addl {a.immediate(32)}, digits(%rip)", here),
            ("movaps data+1(%rip), %xmm3", here),
            (f"div {x.q}", here),
            ("ud2", here),
            ("hlt", here),
            ("int3", after),
            # The jump completes, and the fetch at its target faults.
            ("jmp *fault_pc(%rip)", "data"),
        ])
        a.emit(f"lea {pc}(%rip), {x.q}", f"mov {x.q}, fault_pc(%rip)")
        a.emit(f"lea {after}(%rip), {x.q}", f"mov {x.q}, resume_pc(%rip)", f"mov $0, {x.d}")
        a.emit(f"add {a.memory()}, {a.register(x).q}")
        a.place(here)
        a.emit(instruction)
        a.place(after)
        a.fold_flags()

    def function(self, straight_run: int = 0) -> None:
        a = self.a
        name, arguments = f"function_{len(self.functions)}", a.random.choice([0, 0, 0, 1, 3])
        first, self.hidden_cost = a.instructions, 0
        a.directive(f"\t.type {name}, @function")
        a.place(name)
        a.fold_flags()
        a.emit(*(f"add {8 + 8 * i}(%rsp), {a.register().q}" for i in range(arguments)))
        self.run(straight_run)
        for _ in range(a.random.randrange(1, 4)):
            self.construct()
        a.emit(f"ret ${8 * arguments}" if arguments else a.random.choice(["ret", "rep ret"]))
        a.directive(f"\t.size {name}, . - {name}")
        self.functions.append(Function(name, arguments, a.instructions - first + self.hidden_cost))

    def colliding_targets(self) -> None:
        """`collide` calls, from one site, functions whose addresses share their low 16 bits.
        Each of them makes a call, so that return addresses collide too."""
        a = self.a
        count, top, counter = 4, a.label(), a.slot()
        a.place("collide")
        a.emit(f"movl $9, {counter}")
        a.place(top)
        a.emit("mov hash(%rip), %ecx", f"and ${count - 1}, %ecx", "shl $16, %ecx")
        a.emit("lea collider_0(%rip), %r11", "lea (%r11,%rcx), %r11", "call *%r11")
        a.fold_flags()
        a.emit(f"decl {counter}", f"jnz {top}", "ret")
        a.place("collider_leaf")
        a.emit(f"mov {a.memory()}, %r11", "ret")
        for number in range(count):
            a.directive("\t.balign 65536, 0xcc")
            a.place(f"collider_{number}")
            a.emit("call collider_leaf")
            a.fold_flags()
            self.run(3)
            a.emit("ret")

    def body(self) -> None:
        """One round: calls every function, from known registers, and hashes them all."""
        a = self.a
        a.place("body")
        a.emit("mov hash(%rip), %eax", "add %rax, data(%rip)")
        for register in REGISTERS:
            a.emit(f"imul {a.immediate(32)}, data(%rip), {register.q}")
            a.emit(f"add {register.q}, {a.memory()}", f"xor {register.q}, {a.memory()}")
        for function in self.functions:
            self.call_one_of(function, function)
            a.fold(a.register(), a.register())
        a.emit("call collide")
        a.fold(*REGISTERS)
        for number in range(16):
            a.emit(f"movq %xmm{number}, %rax", f"add %rax, {a.memory()}")
        a.emit("ret")
