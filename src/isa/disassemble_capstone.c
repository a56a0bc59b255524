#include <capstone/capstone.h>
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>

#include "base/array.h"
#include "isa/disassemblers.h"

#define SPELL(number) #number
#define LIBRARY(major) "libcapstone.so." SPELL(major)

static const struct {
	bool is_known;
	cs_arch architecture;
	cs_mode mode;
} targets[] = {
	[TRAIL_ISA_X86_64] = {true, CS_ARCH_X86, CS_MODE_64},
	[TRAIL_ISA_X86_32] = {true, CS_ARCH_X86, CS_MODE_32},
	[TRAIL_ISA_ARM] = {true, CS_ARCH_ARM, CS_MODE_ARM | CS_MODE_V8},
	[TRAIL_ISA_THUMB] = {true, CS_ARCH_ARM, CS_MODE_THUMB | CS_MODE_V8},
	[TRAIL_ISA_AARCH64] = {true, CS_ARCH_ARM64, CS_MODE_ARM},
	[TRAIL_ISA_PPC64] = {true, CS_ARCH_PPC, CS_MODE_64 | CS_MODE_BIG_ENDIAN},
	[TRAIL_ISA_PPC64LE] = {true, CS_ARCH_PPC, CS_MODE_64},
	[TRAIL_ISA_S390X] = {true, CS_ARCH_SYSZ, CS_MODE_BIG_ENDIAN},
};

static struct {
	pthread_mutex_t lock;
	bool has_tried;
	__typeof__(cs_open) *open;
	__typeof__(cs_disasm) *disassemble;
	__typeof__(cs_free) *free;
	csh handles[ARRAY_LENGTH(targets)];
} capstone = {.lock = PTHREAD_MUTEX_INITIALIZER};

static csh handle_for(enum trail_isa isa)
{
	void *library = capstone.has_tried ? NULL : dlopen(LIBRARY(CS_API_MAJOR), RTLD_LAZY);
	capstone.has_tried = true;
	if (library) {
		capstone.open = dlsym(library, "cs_open");
		capstone.disassemble = dlsym(library, "cs_disasm");
		capstone.free = dlsym(library, "cs_free");
	}
	if (!capstone.handles[isa] && capstone.open && capstone.disassemble && capstone.free)
		capstone.open(targets[isa].architecture, targets[isa].mode, &capstone.handles[isa]);
	return capstone.handles[isa];
}

bool disassemble_with_capstone(enum trail_isa isa, const uint8_t *bytes, size_t size,
			       uint64_t address, struct isa_instruction *out)
{
	if ((size_t)isa >= ARRAY_LENGTH(targets) || !targets[isa].is_known)
		return false;
	pthread_mutex_lock(&capstone.lock);
	csh handle = handle_for(isa);
	cs_insn *instruction = NULL;
	bool is_known =
		handle && capstone.disassemble(handle, bytes, size, address, 1, &instruction);
	if (is_known) {
		snprintf(out->text, sizeof(out->text), "%.30s%s%.120s", instruction->mnemonic,
			 *instruction->op_str ? " " : "", instruction->op_str);
		capstone.free(instruction, 1);
	}
	pthread_mutex_unlock(&capstone.lock);
	return is_known;
}
