/* For RISC-V, and for instructions that are newer than Capstone 4. LLVM's C interface is stable, so
 * any version will do, and its headers are not needed. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "base/array.h"
#include "isa/disassemblers.h"

#define VERSION_OLDEST 14 /* 13 complains aloud of RISC-V's extensions */
#define VERSION_NEWEST 24
#define OPTION_HEXADECIMAL 2

static const struct {
	const char *backend;
	const char *triple;
	const char *cpu;
	const char *features;
} targets[] = {
	[TRAIL_ISA_ARM] = {"ARM", "armv7a", "cortex-a15", ""},
	[TRAIL_ISA_THUMB] = {"ARM", "thumbv8m.main", "cortex-m33", ""},
	[TRAIL_ISA_AARCH64] = {"AArch64", "aarch64", "", "+v8.6a,+sve2,+mte,+crypto,+fullfp16"},
	[TRAIL_ISA_RISCV64] = {"RISCV", "riscv64", "", "+m,+a,+f,+d,+c,+zba,+zbb,+zbc,+zbs"},
	[TRAIL_ISA_PPC64] = {"PowerPC", "powerpc64", "pwr10", ""},
	[TRAIL_ISA_PPC64LE] = {"PowerPC", "powerpc64le", "pwr10", ""},
	[TRAIL_ISA_S390X] = {"SystemZ", "s390x", "z15", ""},
};

static struct {
	pthread_mutex_t lock;
	bool has_tried;
	void *library;
	size_t (*disassemble)(void *context, const uint8_t *bytes, uint64_t size, uint64_t address,
			      char *text, size_t room);
	void *contexts[ARRAY_LENGTH(targets)];
} llvm = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void load_library(void)
{
	static const char *const names[][2] = {
		{"libLLVM-", ".so.1"}, {"libLLVM-", ".so"}, {"libLLVM.so.", ".1"}};
	for (int version = VERSION_OLDEST; version <= VERSION_NEWEST; version++) {
		for (size_t i = 0; i < ARRAY_LENGTH(names) && !llvm.library; i++) {
			char name[32];
			snprintf(name, sizeof(name), "%s%d%s", names[i][0], version, names[i][1]);
			llvm.library = dlopen(name, RTLD_LAZY);
		}
	}
	if (llvm.library)
		llvm.disassemble = dlsym(llvm.library, "LLVMDisasmInstruction");
}

static void *create_context(enum trail_isa isa)
{
	static const char *const parts[] = {"TargetInfo", "TargetMC", "Disassembler"};
	for (size_t i = 0; i < ARRAY_LENGTH(parts); i++) {
		char name[64];
		snprintf(name, sizeof(name), "LLVMInitialize%s%s", targets[isa].backend, parts[i]);
		void (*initialize)(void) = dlsym(llvm.library, name);
		if (!initialize)
			return NULL;
		initialize();
	}
	void *(*create)(const char *, const char *, const char *, void *, int, void *, void *) =
		dlsym(llvm.library, "LLVMCreateDisasmCPUFeatures");
	int (*set_options)(void *, uint64_t) = dlsym(llvm.library, "LLVMSetDisasmOptions");
	void *context = create && set_options ? create(targets[isa].triple, targets[isa].cpu,
						       targets[isa].features, NULL, 0, NULL, NULL)
					      : NULL;
	if (context)
		set_options(context, OPTION_HEXADECIMAL);
	return context;
}

static void remove_tabs(char *text)
{
	const char *start = text + strspn(text, " \t");
	memmove(text, start, strlen(start) + 1);
	for (char *tab = text; (tab = strchr(tab, '\t'));)
		*tab = ' ';
	for (size_t length = strlen(text); length && text[length - 1] == ' ';)
		text[--length] = '\0';
}

bool disassemble_with_llvm(enum trail_isa isa, const uint8_t *bytes, size_t size, uint64_t address,
			   struct isa_instruction *out)
{
	if ((size_t)isa >= ARRAY_LENGTH(targets) || !targets[isa].backend)
		return false;
	pthread_mutex_lock(&llvm.lock);
	if (!llvm.has_tried)
		load_library();
	llvm.has_tried = true;
	if (llvm.disassemble && !llvm.contexts[isa])
		llvm.contexts[isa] = create_context(isa);
	bool is_known = llvm.disassemble && llvm.contexts[isa] &&
			llvm.disassemble(llvm.contexts[isa], bytes, size, address, out->text,
					 sizeof(out->text));
	pthread_mutex_unlock(&llvm.lock);
	if (is_known)
		remove_tabs(out->text);
	return is_known;
}
