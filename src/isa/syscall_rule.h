/* The terms in which the table of system calls says what each one writes. */
#ifndef ISA_SYSCALL_RULE_H
#define ISA_SYSCALL_RULE_H

#include "isa/syscall_outputs.h"

enum syscall_extent {
	EXTENT_NONE,
	EXTENT_FIXED,	/* `size` bytes */
	EXTENT_ARRAY,	/* as many items of `size` bytes as the argument `count` says */
	EXTENT_RESULT,	/* as many as the result says, but at most `count` */
	EXTENT_STREAM,	/* the same for bytes from the descriptor in argument 0 */
	EXTENT_VECTOR,	/* the same, spread over `count` iovecs */
	EXTENT_SIZED,	/* `count` points to the room, which the call replaces with the length */
	EXTENT_ENCODED, /* as many bytes as an ioctl's request says */
};

/* Whichever is chosen, a call that fails with EFAULT may have written any part. */
enum syscall_outcome {
	ON_SUCCESS,
	ON_POSITIVE,
	ON_INTERRUPT,
	ON_TOO_BIG, /* E2BIG */
	ON_ANY,
};

struct syscall_output {
	uint8_t extent;	 /* enum syscall_extent */
	uint8_t outcome; /* enum syscall_outcome */
	uint8_t pointer; /* which argument; nothing is written if it is null */
	uint8_t count;
	uint16_t offset; /* from the pointer */
	uint16_t size;
};

/* For what `struct syscall_output` can't say. */
struct syscall_code {
	bool (*prepare)(struct syscall_note *note, const struct syscall_memory *memory);
	void (*report)(const struct syscall_note *note, int64_t result,
		       const struct syscall_memory *memory);
};

struct syscall_rule {
	bool may_block;
	bool unknowable;
	struct syscall_output outputs[3];
	const struct syscall_code *code;
	const struct syscall_choice *choice; /* replaces all of the above */
};

struct syscall_case {
	uint32_t first, last;
	struct syscall_rule rule;
};

/* Picks the first case that holds the masked argument. With none, the call is unknown. */
struct syscall_choice {
	uint8_t argument;
	uint32_t mask;
	const struct syscall_case *cases;
	size_t count;
};

#endif
