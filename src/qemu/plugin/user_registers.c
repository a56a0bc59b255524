/* Version 1 of the interface has no registers. But a QEMU that was built to load modules, as
 * Debian's is, exports the functions with which its GDB stub reads them. */
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

#include "isa/isa.h"
#include "qemu/plugin/user.h"

#define ARM_CPSR_INDEX 16
#define ARM_CPSR_IN_STUB 25
#define PPC_GENERAL_REGISTERS 32
#define PPC_FLOAT_REGISTERS 32
/* From this version on, QEMU refuses registers except to a callback that asked for them. */
#define API_WITH_GUARDED_REGISTERS 5

static int (*stub_read)(void *cpu, struct api_array *bytes, int number);
static struct api_register *handles[TRAIL_REGISTERS_MAX];
static bool has_handles;

static __thread void **this_cpu;
static __thread struct api_array *buffer;

static const char *prefix_of_stub(enum trail_isa isa)
{
	switch (isa) {
	case TRAIL_ISA_ARM:
		return "arm";
	case TRAIL_ISA_AARCH64:
		return "aarch64";
	case TRAIL_ISA_RISCV64:
		return "riscv";
	case TRAIL_ISA_PPC64:
	case TRAIL_ISA_PPC64LE:
		return "ppc";
	case TRAIL_ISA_S390X:
		return "s390";
	default:
		return "x86";
	}
}

static void *find_in_stub(const char *verb)
{
	char name[64];
	snprintf(name, sizeof(name), "%s_cpu_gdb_%s_register", prefix_of_stub(user.guest->isa),
		 verb);
	return dlsym(RTLD_DEFAULT, name);
}

static int number_in_stub(size_t index)
{
	enum trail_isa isa = user.guest->isa;
	if (isa == TRAIL_ISA_ARM && index == ARM_CPSR_INDEX)
		return ARM_CPSR_IN_STUB;
	if ((isa == TRAIL_ISA_PPC64 || isa == TRAIL_ISA_PPC64LE) && index >= PPC_GENERAL_REGISTERS)
		return (int)index + PPC_FLOAT_REGISTERS;
	return (int)index;
}

static bool find_handles(void)
{
	struct api_array *list = qemu_plugin_get_registers();
	const struct api_register_descriptor *all = (const void *)list->data;
	const char *name;
	bool has_all = true;
	for (size_t index = 0; has_all && (name = isa_register_name(user.guest->isa, index));
	     index++) {
		unsigned i = 0;
		while (i < list->length && strcmp(all[i].name, name) != 0)
			i++;
		has_all = i < list->length;
		handles[index] = has_all ? all[i].handle : NULL;
	}
	g_array_unref(list);
	return has_all;
}

bool user_registers_find(void)
{
	if (dlsym(RTLD_DEFAULT, "thread_cpu"))
		stub_read = find_in_stub("read");
	has_handles = !stub_read && qemu_plugin_get_registers && find_handles();
	return stub_read || (has_handles && plugin.api_version < API_WITH_GUARDED_REGISTERS);
}

const struct api_array *user_read_stub_register(int number)
{
	if (!buffer)
		buffer = g_byte_array_new();
	g_byte_array_set_size(buffer, 0);
	if (stub_read && !this_cpu)
		this_cpu = dlsym(RTLD_DEFAULT, "thread_cpu");
	if (stub_read && *this_cpu)
		stub_read(*this_cpu, buffer, number);
	return buffer;
}

bool user_read_register(size_t index, uint64_t *out)
{
	user_read_stub_register(number_in_stub(index));
	if (has_handles)
		qemu_plugin_read_register(handles[index], buffer);
	if (!buffer->length || buffer->length > sizeof(*out))
		return false;
	*out = guest_number(user.guest, buffer->data, buffer->length);
	return true;
}

bool user_write_pc(uint64_t pc)
{
	int (*stub_write)(void *cpu, uint8_t *bytes, int number) = find_in_stub("write");
	void **cpu = dlsym(RTLD_DEFAULT, "thread_cpu");
	size_t size = user.guest->word_bytes;
	uint8_t bytes[sizeof(pc)];
	for (size_t i = 0; i < size; i++)
		bytes[user.guest->is_big_endian ? size - 1 - i : i] = (uint8_t)(pc >> 8 * i);
	return stub_write && cpu &&
	       stub_write(*cpu, bytes, number_in_stub(isa_pc_register(user.guest->isa)));
}

uint32_t user_read_registers(uint64_t out[TRAIL_REGISTERS_MAX])
{
	uint32_t count = 0;
	for (; isa_register_name(user.guest->isa, count); count++) {
		if (!user_read_register(count, &out[count]))
			return 0;
	}
	return count;
}

void user_registers_end_thread(void)
{
	if (buffer)
		g_byte_array_unref(buffer);
	buffer = NULL;
}
