"""Instructions that do not branch. Each function emits one, or a short group."""

from collections.abc import Callable

from assembly import R11, RAX, RCX, RDI, RSI, Assembly

Piece = Callable[[Assembly], None]
ARITHMETIC = "add sub adc sbb xor cmp add adc xor".split()


def between_registers(a: Assembly) -> None:
    x, y, z = a.register(), a.register(), a.register()
    operation = a.random.choice(ARITHMETIC)
    a.emit(a.random.choice([
        f"{operation} {x.q}, {y.q}",
        f"{operation} {x.d}, {y.d}",
        f"{operation} {x.w}, {y.w}",
        f"{operation} {x.b}, {y.b}",
        f"{operation} {a.immediate(32)}, {y.q}",
        f"lea {a.random.randrange(999)}({x.q},{y.q},4), {z.q}",
        f"xchg {x.q}, {y.q}",
        f"xadd {x.q}, {y.q}",
        f"rol ${a.random.randrange(1, 64)}, {x.q}",
        f"rcr {x.q}",
        f"inc {x.q}",
        f"bswap {x.q}",
        f"movabs {a.immediate(64)}, {x.q}",
        f"mov {a.immediate(8)}, {x.b}",
        f"cmov{a.condition()} {x.q}, {y.q}",
        f"set{a.condition()} {x.b}",
        f"test {x.b}, {y.b}",
        f"nopw 0({x.q},{y.q})",
        "cmc",
        "sahf",
    ]))


def rip_relative(a: Assembly) -> None:
    x, memory = a.register(), a.memory()
    operation = a.random.choice(ARITHMETIC)
    a.emit(a.random.choice([
        f"{operation} {memory}, {x.q}",
        f"{operation} {x.q}, {memory}",
        f"{operation} {x.b}, {memory}",
        f"{operation} {memory}, %{a.random.choice('abcd')}h",
        # The displacement is not the last field of these.
        f"{operation}b {a.immediate(8)}, {memory}",
        f"{operation}w {a.immediate(16)}, {memory}",
        f"{operation}q {a.immediate(32)}, {memory}",
        f"movl {a.immediate(32)}, {memory}",
        f"imul {a.immediate(32)}, {memory}, {x.q}",
        f"shld ${a.random.randrange(1, 64)}, {x.q}, {memory}",
        f"btcq ${a.random.randrange(64)}, {memory}",
        # These use registers that they do not name.
        f"mulq {memory}",
        f"rolq %cl, {memory}",
        f"lock cmpxchg {x.q}, {a.memory(8)}",
        f"lock cmpxchg16b {a.memory(16)}",
        f"cmov{a.condition()} {memory}, {x.q}",
        f"set{a.condition()} {memory}",
        f"movswq {memory}, {x.q}",
        f"prefetcht0 {memory}",
    ]))


def through_pointer(a: Assembly) -> None:
    base = a.register()
    index = a.register(base)
    value = a.register(base)
    operand = f"{a.random.randrange(256)}({base.q},{index.q},2)"
    a.emit(f"lea data(%rip), {base.q}", f"movzbl {index.b}, {index.d}")
    a.emit(a.random.choice([f"adc {value.q}, {operand}", f"xor {operand}, {value.q}"]))
    a.fold_address(base, "data")


def string_operation(a: Assembly) -> None:
    operation = a.random.choice(
        ["rep movsb", "rep movsq", "rep stosb", "repe cmpsb", "repne scasb", "movsw", "lodsq"]
    )
    a.emit(
        f"lea data+{a.random.randrange(128, 384)}(%rip), %rsi",
        f"lea data+{a.random.randrange(512, 768)}(%rip), %rdi",
        f"mov ${a.random.choice([0, 1, 5, 12])}, %ecx",
        a.random.choice(["cld", "std"]),
        operation,
        "cld",
    )
    a.fold_address(RSI, "data", RDI, RCX)
    a.fold_address(RDI, "data", RCX)
    a.fold(RCX)


def system_call(a: Assembly) -> None:
    close, dup, unassigned = 3, 32, 1000
    after = a.label()
    a.emit("mov $-1, %edi", f"mov ${a.random.choice([close, dup, unassigned])}, %eax", "syscall")
    a.place(after)
    # r11 now holds the flags. Its second byte has the trap flag, which single-stepping sets.
    a.emit("movzbl %r11b, %r11d")
    a.fold(RAX, R11)
    a.fold_address(RCX, after)


def x87(a: Assembly) -> None:
    a.emit(f"fildl {a.memory()}", f"fiadds {a.memory()}", f"fistpll {a.memory()}")


def sse(a: Assembly) -> None:
    x, vector = a.register(), f"%xmm{a.random.randrange(16)}"
    a.emit(a.random.choice([
        f"paddd {a.memory(16)}, {vector}",
        f"pshufd ${a.random.randrange(256)}, {a.memory(16)}, {vector}",
        f"palignr $5, {a.memory(16)}, {vector}",
        f"pinsrq $1, {x.q}, {vector}",
        f"pextrq $1, {vector}, {a.memory()}",
        f"movq {vector}, {x.q}",
        f"pcmpistri $12, {a.memory()}, {vector}",
    ]))


def avx2(a: Assembly) -> None:
    n, m = a.random.randrange(16), a.random.randrange(16)
    a.emit(a.random.choice([
        f"vpaddq {a.memory()}, %ymm{n}, %ymm{m}",
        f"vpermq ${a.random.randrange(256)}, {a.memory()}, %ymm{n}",
        f"vpblendvb %ymm{n}, {a.memory()}, %ymm{m}, %ymm{n}",
        f"vextracti128 $1, %ymm{n}, {a.memory()}",
        f"vpinsrq $1, {a.register().q}, %xmm{n}, %xmm{m}",
        f"vpmovmskb %ymm{n}, {a.register().d}",
    ]))


def avx512(a: Assembly) -> None:
    x, mask = a.register(), f"%k{a.random.randrange(1, 8)}"
    first, second = (f"%zmm{a.random.randrange(32)}" for _ in range(2))
    a.emit(a.random.choice([
        f"vpaddq {a.memory()}, {first}, {second}",
        f"vpternlogd $0x96, {a.memory()}{{1to16}}, {first}, {second}{{{mask}}}",
        f"vpcmpd $1, {a.memory()}, {first}, {mask}",
        f"vpbroadcastq {x.q}, {first}{{{mask}}}",
        f"vextracti32x4 $3, {first}, {a.memory()}",
        f"kmovw {x.d}, {mask}",
        f"kmovw {mask}, {x.d}",
    ]))


def bmi2(a: Assembly) -> None:
    x, y, memory = a.register(), a.register(), a.memory()
    a.emit(a.random.choice([
        f"andn {memory}, {x.q}, {y.q}",
        f"blsr {memory}, {x.q}",
        f"mulx {memory}, {x.q}, {y.q}",
        f"rorx ${a.random.randrange(64)}, {memory}, {x.q}",
        f"shlx {x.q}, {memory}, {y.q}",
        f"pdep {memory}, {x.q}, {y.q}",
    ]))


def observe(a: Assembly) -> None:
    a.fold(a.register())


def pieces_for(features: set[str]) -> list[Piece]:
    """What this CPU can run, repeated by weight."""
    weights: dict[Piece, int] = {
        between_registers: 12, rip_relative: 9, observe: 3, through_pointer: 1, x87: 1, sse: 3,
        avx2: 2 * ("avx2" in features),
        avx512: 2 * ("avx512f" in features),
        bmi2: 2 * ("bmi2" in features),
    }
    return [piece for piece, weight in weights.items() for _ in range(weight)]
