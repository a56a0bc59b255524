/* The kinds of program that qemu-user can run for us, and how to start one. The recorder uses this
 * for the first program, and the plugin for those that follow an exec. */
#ifndef QEMU_GUESTS_H
#define QEMU_GUESTS_H

#include <stdbool.h>

#include "engine/exec_plan.h"

#define GUEST_COUNT 8

struct guest {
	const char *name; /* QEMU's, as in qemu-NAME */
	enum trail_isa isa;
	uint16_t machine; /* ELF's */
	uint8_t word_bytes;
	bool is_big_endian;
	const char *triple;
	const char *debian_name;
};

extern const struct guest guests[GUEST_COUNT];

/* NULL if there is none. */
const struct guest *guest_named(const char *name);

/* At most eight bytes, in its byte order. */
uint64_t guest_number(const struct guest *guest, const uint8_t *bytes, size_t size);

/* A program, or a script, with all that it takes to run it. */
struct guest_program {
	const struct guest *guest;
	const char *path;	      /* of the ELF file */
	char interpreter[PATH_BYTES]; /* the dynamic linker that it names, or "" */
	char sysroot[PATH_BYTES];     /* where that is; "" if it needs no prefix */
	struct exec_plan plan;
};

/* Returns false if `path` can't be run, or is for no guest. It must outlive `out`. */
bool guest_program_examine(const char *path, struct guest_program *out);

/* Tries `preferred`, which may be "", then the folders above the program, this machine's own, and
 * those of cross toolchains. Returns false if none has the dynamic linker. */
bool guest_program_find_sysroot(struct guest_program *program, const char *preferred);

/* QEMU's arguments, in an array to free. `options` and `arguments` end with NULL. */
const char **guest_program_command(const struct guest_program *program, const char *qemu,
				   const char *const *options, const char *const *arguments);

#endif
