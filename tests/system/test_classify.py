"""Each instruction of a static C library is classified as objdump's text says."""

import re

import cross
from harness import BUILD, PROGRAMS, SystemTest, cases

NONE, BRANCH, JUMP, INDIRECT_JUMP, CALL, INDIRECT_CALL, RETURN, SYSCALL = range(8)
LINE = re.compile(r"^ *([0-9a-f]+):\t([0-9a-f ]+?) *\t([a-z].*)$", re.MULTILINE)
IF = "(?:eq|ne|cs|cc|mi|pl|vs|vc|hi|ls|ge|lt|gt|le)"

# The first pattern that matches the whole text gives the ending.
ARM = [
    (rf"(b{IF}(\.[nw])?|cbn?z) .*", BRANCH),
    (r"b(\.[nw])? .*", JUMP),
    (rf"blx?{IF}? [0-9a-f]+ .*", CALL),
    (rf"blx{IF}? .*", INDIRECT_CALL),
    (r"bx\w* lr|mov\w* pc, lr|(pop\S*|ldm\S* sp!,) \{.*pc\}.*|ldr\S* pc, \[sp\], .*", RETURN),
    (r"(bx|tb[bh]).*|(ldr|add|sub|mov)\S* pc,.*|ldm.*pc\}", INDIRECT_JUMP),
    (r"svc.*", SYSCALL),
]
PPC = [
    (r"b \w+ .*|bcl 20,.*", JUMP),
    (r"bl .*", CALL),
    (r"b\w*(ctrl|lrl)\b.*", INDIRECT_CALL),
    (r"b\w*lr\b.*", RETURN),
    (r"b\w*ctr\b.*", INDIRECT_JUMP),
    (r"b(?!perm|cd|r[hwd])\S* .*", BRANCH),
    (r"scv?\b.*", SYSCALL),
]
ENDINGS = {
    "arm": ARM,
    "thumb": ARM,
    "aarch64": [
        (r"(b\.\w+|[ct]bn?z) .*", BRANCH), (r"b .*", JUMP), (r"br .*", INDIRECT_JUMP),
        (r"bl .*", CALL), (r"blr .*", INDIRECT_CALL), (r"ret.*", RETURN), (r"svc .*", SYSCALL),
    ],
    "riscv64": [
        (r"b(eq|ne|lt|ge|gt|le)[uz]? .*", BRANCH), (r"j .*", JUMP), (r"ret|jr t0", RETURN),
        (r"jr .*|jalr t1,.*", INDIRECT_JUMP), (r"jal .*", CALL), (r"jalr .*", INDIRECT_CALL),
        (r"ecall", SYSCALL),
    ],
    "ppc64": PPC,
    "ppc64le": PPC,
    "s390x": [
        (r"brasl? %r14,.*", CALL), (r"(jg?|brasl?) .*", JUMP), (r"jg?nop .*", NONE),
        (r"(j\w+|brct\w?|brx\w+|cl?g?[ri]j\w*) .*", BRANCH), (r"b\w*r %r14", RETURN),
        (r"basr %r14,.*", INDIRECT_CALL), (r"basr %r\d+,%r0|b\w*r %r0", NONE),
        (r"b(n?[ehlo]{0,2}r?|asr) .*", INDIRECT_JUMP), (r"svc .*", SYSCALL),
    ],
    "x86-64": [
        (r"(\S+ )?jmp \*.*", INDIRECT_JUMP), (r"(\S+ )?call \*.*", INDIRECT_CALL),
        (r"(\S+ )?jmp .*", JUMP), (r"(\S+ )?call .*", CALL), (r"(j\S+|xbegin) .*", BRANCH),
        (r"(\S+ )?ret.*", RETURN), (r"syscall", SYSCALL),
    ],
}
TOUCHES_MEMORY = {
    **dict.fromkeys(["arm", "thumb", "aarch64"], r"v?(ld|st|push|pop).*"),
    "riscv64": r"(?!j)[^#]*\(\w+\).*",
    **dict.fromkeys(["ppc64", "ppc64le"], r"(l(?!is? )|st).*"),
    "s390x": r"(?!la |b|nop)[^<]*\(.*",
    "x86-64": r"(?!.*(lea|nop))[^<]*\(.*|push.*|pop .*",
}


def encode(isa, columns):
    """objdump prints some ISAs' instructions as little-endian words or halfwords."""
    if isa in ("arm", "thumb"):
        isa = "arm" if len(columns[0]) == 8 else "thumb"
    return isa, b"".join(bytes.fromhex(column)[::-1] for column in columns)


class Classify(SystemTest):
    def compare(self, isa, objdump, program):
        listing = self.execute(objdump, "-d", "--insn-width=15", program).stdout.decode()
        distinct = {encode(isa, code.split()): (address, " ".join(text.split()))
                    for address, code, text in LINE.findall(listing)}
        self.assertGreater(len(distinct), 10000)
        lines = "".join(f"{own} {address} {code.hex(' ')}\n"
                        for (own, code), (address, _) in distinct.items())
        answers = self.execute(BUILD / "tests/print_classes", input=lines.encode()).stdout

        patterns = re.compile("|".join(f"(?P<p{i}>{pattern})"
                                       for i, (pattern, _) in enumerate(ENDINGS[isa])))
        wrong, unknown = [], []
        for ((own, code), (_, text)), answer in zip(distinct.items(), answers.splitlines()):
            length, ending, _, can_fault, target, ours = answer.decode().split(" ", 5)
            match = patterns.fullmatch(text)
            expected = ENDINGS[isa][int(match.lastgroup[1:])][1] if match else NONE
            # Only an earlier `it` makes such a jump conditional.
            in_it = own == "thumb" and (expected, int(ending)) == (BRANCH, JUMP)
            is_direct = expected in (BRANCH, JUMP, CALL)
            if (int(length) != len(code) or (int(ending) != expected and not in_it)
                    or (is_direct and not (f"{target} <" in text and ours.endswith(target)))
                    or (can_fault == "0" and re.fullmatch(TOUCHES_MEMORY[isa], text))):
                wrong.append((text, answer))
            if ours.startswith(".byte"):
                unknown.append(text)
        self.assertEqual(wrong[:10], [])
        self.assertLess(len(unknown), 10, unknown[:20])

    @cases({isa: isa for isa in cross.ISAS if isa != "thumb"})
    def test_cross(self, isa):
        self.compare(isa, cross.tool(isa, "objdump"), cross.build(isa, "cross/faults.c", "-static"))

    def test_x86_64(self):
        self.compare("x86-64", "objdump", PROGRAMS / "cross_faults")
