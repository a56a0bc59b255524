/* The part of QEMU's plugin interface that only whole machines use. It is complete in version 4. */
#ifndef QEMU_PLUGIN_SYSTEM_API_H
#define QEMU_PLUGIN_SYSTEM_API_H

#include "qemu/plugin/api.h"

#define API_VERSION_FOR_MACHINES 4

/* Memory for each CPU, which translated code reads and writes with no call. */
struct api_scoreboard;

struct api_slot {
	struct api_scoreboard *scoreboard;
	size_t offset;
};

enum api_condition {
	API_IF_NOT_EQUAL = 3,
};

enum api_operation {
	API_STORE = 1,
};

API_OPTIONAL struct api_scoreboard *qemu_plugin_scoreboard_new(size_t size);
API_OPTIONAL void *qemu_plugin_scoreboard_find(struct api_scoreboard *scoreboard, unsigned cpu);

API_OPTIONAL void
qemu_plugin_register_vcpu_tb_exec_cond_cb(struct api_tb *tb, api_exec_callback *callback,
					  enum api_access access, enum api_condition condition,
					  struct api_slot slot, uint64_t value, void *data);
API_OPTIONAL void
qemu_plugin_register_vcpu_insn_exec_cond_cb(struct api_insn *insn, api_exec_callback *callback,
					    enum api_access access, enum api_condition condition,
					    struct api_slot slot, uint64_t value, void *data);
API_OPTIONAL void qemu_plugin_register_vcpu_insn_exec_inline_per_vcpu(struct api_insn *insn,
								      enum api_operation operation,
								      struct api_slot slot,
								      uint64_t value);

API_OPTIONAL bool qemu_plugin_read_memory_vaddr(uint64_t address, struct api_array *bytes,
						size_t size);

#endif
