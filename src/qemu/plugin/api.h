/* The part of QEMU's plugin interface that every version has. No binary package ships its header,
 * so these are our own declarations. */
#ifndef QEMU_PLUGIN_API_H
#define QEMU_PLUGIN_API_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/host.h"

/* Its address is NULL in a QEMU that lacks it. */
#define API_OPTIONAL __attribute__((weak))

typedef uint64_t api_id;
struct api_tb;
struct api_insn;
struct api_register;

struct api_info {
	const char *target_name;
	struct {
		int min;
		int cur;
	} version;
	bool system_emulation;
	struct {
		int smp_vcpus;
		int max_vcpus;
	} system;
};

/* The start of glib's GArray and GByteArray. */
struct api_array {
	uint8_t *data;
	unsigned length;
};

struct api_register_descriptor {
	struct api_register *handle;
	const char *name;
	const char *feature;
};

enum api_access {
	API_NO_REGISTERS,
	API_READS_REGISTERS,
};

enum api_direction {
	API_LOADS = 1,
	API_STORES,
	API_LOADS_AND_STORES,
};

typedef void api_exec_callback(unsigned cpu, void *data);
typedef void api_memory_callback(unsigned cpu, uint32_t access, uint64_t address, void *data);
typedef void api_syscall_callback(api_id id, unsigned cpu, int64_t number, uint64_t, uint64_t,
				  uint64_t, uint64_t, uint64_t, uint64_t, uint64_t, uint64_t);
typedef void api_result_callback(api_id id, unsigned cpu, int64_t number, int64_t result);

void qemu_plugin_register_vcpu_init_cb(api_id id, void (*callback)(api_id, unsigned cpu));
void qemu_plugin_register_vcpu_exit_cb(api_id id, void (*callback)(api_id, unsigned cpu));
void qemu_plugin_register_vcpu_idle_cb(api_id id, void (*callback)(api_id, unsigned cpu));
void qemu_plugin_register_vcpu_resume_cb(api_id id, void (*callback)(api_id, unsigned cpu));
void qemu_plugin_register_vcpu_tb_trans_cb(api_id id, void (*callback)(api_id, struct api_tb *));
void qemu_plugin_register_vcpu_syscall_cb(api_id id, api_syscall_callback *callback);
void qemu_plugin_register_vcpu_syscall_ret_cb(api_id id, api_result_callback *callback);
void qemu_plugin_register_flush_cb(api_id id, void (*callback)(api_id));
void qemu_plugin_register_atexit_cb(api_id id, void (*callback)(api_id, void *), void *data);
void qemu_plugin_reset(api_id id, void (*callback)(api_id));

void qemu_plugin_register_vcpu_tb_exec_cb(struct api_tb *tb, api_exec_callback *callback,
					  enum api_access access, void *data);
void qemu_plugin_register_vcpu_insn_exec_cb(struct api_insn *insn, api_exec_callback *callback,
					    enum api_access access, void *data);
void qemu_plugin_register_vcpu_mem_cb(struct api_insn *insn, api_memory_callback *callback,
				      enum api_access access, enum api_direction direction,
				      void *data);

size_t qemu_plugin_tb_n_insns(const struct api_tb *tb);
uint64_t qemu_plugin_tb_vaddr(const struct api_tb *tb);
struct api_insn *qemu_plugin_tb_get_insn(const struct api_tb *tb, size_t index);
size_t qemu_plugin_insn_size(const struct api_insn *insn);
uint64_t qemu_plugin_insn_vaddr(const struct api_insn *insn);
void *qemu_plugin_insn_haddr(const struct api_insn *insn);

unsigned qemu_plugin_mem_size_shift(uint32_t access);
bool qemu_plugin_mem_is_store(uint32_t access);

/* From version 2. The first gives an array of descriptors, for the calling thread's CPU. */
API_OPTIONAL struct api_array *qemu_plugin_get_registers(void);
API_OPTIONAL int qemu_plugin_read_register(struct api_register *handle, struct api_array *bytes);

/* From version 4. */
struct api_value {
	unsigned size_shift;
	uint64_t words[2]; /* bytes past the size are undefined */
};

API_OPTIONAL struct api_value qemu_plugin_mem_get_value(uint32_t access);

/* `out` comes zeroed. A narrow value lies in the first bytes of its word, on any host. */
static inline void api_value_copy(const struct api_value *value, size_t size, uint64_t out[2])
{
	__builtin_memcpy(out, value->words, size);
	if (HOST_IS_BIG_ENDIAN && size < sizeof(*out))
		out[0] >>= 8 * (sizeof(*out) - size);
}

/* QEMU has loaded glib. */
struct api_array *g_byte_array_new(void);
struct api_array *g_byte_array_set_size(struct api_array *bytes, unsigned length);
void g_byte_array_unref(struct api_array *bytes);
void g_array_unref(struct api_array *array);

/* Copies up to `room` of an instruction's bytes, in any version, and returns how many. */
size_t api_copy_instruction(const struct api_insn *insn, uint8_t *out, size_t room);

#endif
