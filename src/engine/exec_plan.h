/* Decides, before exec, whether the runtime can load a program. The recorder uses this for the
 * first program and the runtime for later ones, so it needs no libc.
 *
 * The kernel is asked to run the runtime with the program's own arguments and environment. A
 * ticket is spelled in the runtime's path, with / and ./ for bits, so neither has to carry anything
 * of ours. */
#ifndef ENGINE_EXEC_PLAN_H
#define ENGINE_EXEC_PLAN_H

#include <elf.h>

#include "engine/protocol.h"

#define SCRIPT_DEPTH_MAX 5
#define SCRIPT_LINE_BYTES 256
#define SCRIPT_WORDS_MAX (2 * SCRIPT_DEPTH_MAX + 1)
#define ELF_SEGMENTS_MAX 73 /* a page of them, as in the kernel */
#define RUNTIME_PATH_BYTES (PATH_BYTES + 16 * sizeof(struct exec_ticket))

enum exec_verdict {
	EXEC_LOADABLE,
	EXEC_FAILS, /* with `error`, here or in its interpreter */
	EXEC_UNKNOWN_FORMAT,
	EXEC_OTHER_ISA,
	EXEC_PRIVILEGED,
	EXEC_UNREADABLE,
};

struct exec_plan {
	int program; /* EXEC_LOADABLE: the ELF file, open, and inherited over exec */
	int error;
	bool in_interpreter;
	uint16_t machine; /* EXEC_OTHER_ISA */
	/* For a script, the last `word_count` of these replace argv[0]. */
	unsigned word_count;
	const char *words[SCRIPT_WORDS_MAX];
	char lines[SCRIPT_DEPTH_MAX][SCRIPT_LINE_BYTES + 1];
	char interpreter[PATH_BYTES];
};

struct elf_headers {
	Elf64_Ehdr file;
	Elf64_Phdr segments[ELF_SEGMENTS_MAX];
};

/* `name` is what a script's interpreter will be told to open. It must outlive the plan. */
enum exec_verdict exec_plan_make(const char *path, const char *name, struct exec_plan *plan);

/* Why such a program runs unrecorded, as the end of a sentence about it. */
const char *exec_verdict_text(enum exec_verdict verdict);

/* Whether the file is an x86-64 program or library. */
bool exec_read_headers(int file, struct elf_headers *out);

/* Leaves `path` empty for a static program. Returns false if the entry is malformed. */
bool exec_read_interpreter(int file, const struct elf_headers *headers, char path[PATH_BYTES]);

/* What the runtime needs even if the recorder dies during the exec, and takes the channel along. */
struct exec_ticket {
	int32_t channel;
	int32_t program; /* an open descriptor, which the runtime closes */
	uint64_t signal_mask;
	uint16_t ignored_faults; /* the kernel keeps the other ignored signals */
} __attribute__((packed));

/* In place of a channel. `program` is then the memory of engine/replay_protocol.h. */
#define TICKET_FOR_REPLAY (-1)
/* Likewise, less the descriptor of a file that holds a channel's header. There is no recorder. */
#define TICKET_FOR_FUZZING (-2)

void exec_spell_ticket(const char *runtime_path, const struct exec_ticket *ticket,
		       char out[RUNTIME_PATH_BYTES]);
bool exec_read_ticket(const char *path, struct exec_ticket *out);

#endif
