/* QEMU's GDB stub reads floating-point and vector registers through a list of features, which hangs
 * from the CPU. No function gives that out, so it is recognized by its shape. */
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/array.h"
#include "isa/isa.h"
#include "qemu/plugin/rerun.h"
#include "qemu/rerun_layouts.h"

#define CPU_WORDS_SEARCHED 256
#define STATE_POINTER_WORDS_BEFORE 3
#define CPU_BYTES_MAX 65536

struct feature {
	int first_register;
	int register_count;
	int (*read)(void *state, struct api_array *bytes, int number);
	void *write;
	const char *file;
	const struct feature *next;
};

/* Consecutive registers of a feature. Each is cut to `size`. */
struct bank {
	const char *file;
	uint8_t first;
	uint8_t count;
	uint8_t size;
	uint16_t at;
};

static const struct bank banks[] = {
	{"sve-registers.xml", 0, 32, AARCH64_Z_BYTES, AARCH64_Z_AT},
	{"sve-registers.xml", 32, 2, 4, AARCH64_FPSR_AT},
	{"sve-registers.xml", 34, 17, AARCH64_P_BYTES, AARCH64_P_AT},
	{"sve-registers.xml", 51, 1, 8, AARCH64_VG_AT},
	{"aarch64-fpu.xml", 0, 32, AARCH64_Z_BYTES, AARCH64_Z_AT},
	{"aarch64-fpu.xml", 32, 2, 4, AARCH64_FPSR_AT},
	{"riscv-64bit-fpu.xml", 0, 32, 8, RISCV_F_AT},
	{"riscv-csr.xml", 3, 1, 4, RISCV_FCSR_AT},
	{"power-fpu.xml", 0, 32, 8, PPC_F_AT},
	{"power-fpu.xml", 32, 1, 4, PPC_FPSCR_AT},
	{"power-altivec.xml", 0, 32, 16, PPC_V_AT},
	{"power-altivec.xml", 32, 2, 4, PPC_VSCR_AT},
	{"power-vsx.xml", 0, 32, 8, PPC_VS_LOW_AT},
	{"s390-acr.xml", 0, 16, 4, S390X_ACCESS_AT},
	{"s390-fpr.xml", 0, 1, 4, S390X_FPC_AT},
	{"s390-fpr.xml", 1, 16, 8, S390X_F_AT},
	{"s390-vx.xml", 0, 16, 8, S390X_V_LOW_AT},
	{"s390-vx.xml", 16, 16, 16, S390X_V16_AT},
};

static void *cpu, *state;
static const struct feature *features;

static bool try_to_read(const void *from, void *out, size_t size)
{
	struct iovec local = {out, size}, remote = {(void *)from, size};
	return process_vm_readv(gettid(), &local, 1, &remote, 1, 0) == (ssize_t)size;
}

static bool is_feature(const void *candidate)
{
	struct feature feature;
	char file[32] = "";
	if (!try_to_read(candidate, &feature, sizeof(feature)) ||
	    !try_to_read(feature.file, file, sizeof(file) - 1))
		return false;
	const char *dot = strrchr(file, '.');
	return dot && strcmp(dot, ".xml") == 0;
}

static void find_features(void)
{
	cpu = *(void **)rerun_need("thread_cpu");
	void **words = cpu;
	for (size_t i = STATE_POINTER_WORDS_BEFORE; i < CPU_WORDS_SEARCHED; i++) {
		state = words[i - STATE_POINTER_WORDS_BEFORE];
		features = words[i];
		if ((uintptr_t)state - (uintptr_t)cpu < CPU_BYTES_MAX && is_feature(features))
			return;
	}
	rerun_fail("its floating-point registers can't be found");
}

static void read_one(const struct feature *feature, int number, uint8_t *out, size_t room)
{
	struct api_array *bytes = g_byte_array_new();
	feature->read(state, bytes, number);
	if (bytes->length)
		memcpy(out, bytes->data, bytes->length < room ? bytes->length : room);
	g_byte_array_unref(bytes);
}

/* Arm's system registers are numbered as their description lists them. */
static int find_thread_pointer(const struct feature *feature)
{
	const char *(*describe)(void *, const char *) = rerun_need("arm_gdb_get_dynamic_xml");
	const char *text = describe(cpu, feature->file);
	const char *wanted = strstr(text, "<reg name=\"TPIDR_EL0\"");
	int number = 0;
	if (!wanted)
		rerun_fail("its thread pointer can't be found");
	for (; (text = strstr(text + 1, "<reg ")) != wanted; number++)
		continue;
	return number;
}

static void read_feature(const struct feature *feature, uint8_t *others)
{
	for (const struct bank *bank = banks; bank < banks + ARRAY_LENGTH(banks); bank++) {
		for (size_t i = 0; i < bank->count && strcmp(bank->file, feature->file) == 0; i++)
			read_one(feature, bank->first + (int)i, others + bank->at + i * bank->size,
				 bank->size);
	}
	if (strcmp(feature->file, "system-registers.xml") == 0)
		read_one(feature, find_thread_pointer(feature), others + AARCH64_TPIDR_AT, 8);
	if (strcmp(feature->file, "riscv-vector.xml") == 0)
		rerun_fail("RISC-V's vector registers are not supported; see QEMU_CPU");
	if (user.guest->isa == TRAIL_ISA_AARCH64 && others[AARCH64_VG_AT] > AARCH64_Z_BYTES / 8)
		rerun_fail("SVE vectors of over 512 bits are not supported; see QEMU_CPU");
}

void rerun_read_general(uint64_t pc, uint64_t out[RERUN_GENERAL_REGISTERS])
{
	if (!user_read_registers(out))
		rerun_fail("its registers can't be read");
	out[isa_pc_register(user.guest->isa)] = pc;
}

void rerun_send_registers(uint32_t kind, uint64_t pc, uint64_t number)
{
	struct rerun_registers registers = {0};
	if (!features)
		find_features();
	rerun_read_general(pc, registers.general);
	for (const struct feature *feature = features; feature; feature = feature->next)
		read_feature(feature, registers.others);
	rerun_send(kind, pc, number, &registers, sizeof(registers));
}
