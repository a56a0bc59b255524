/* The anonymous code that has run with no name yet, byte by byte. Zero it before first use. */
#ifndef RECORD_UNNAMED_CODE_H
#define RECORD_UNNAMED_CODE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct unnamed_code {
	void *pages; /* a tree */
	size_t page_count;
	bool has_overflowed; /* something could not be kept, so all counts as closed */
};

enum unnamed_state {
	UNNAMED_NONE,
	UNNAMED_RAN,
	UNNAMED_REUSED, /* other code ran there later; a mere patch does not count */
	UNNAMED_CLOSED, /* it was named, and the name has since been replaced */
};

/* Returns false if the block starts in a closed range. */
bool unnamed_code_add(struct unnamed_code *code, uint64_t address, const uint8_t *bytes,
		      size_t size);
void unnamed_code_close(struct unnamed_code *code, uint64_t start, uint64_t end);

/* The highest state in the range. */
enum unnamed_state unnamed_code_survey(const struct unnamed_code *code, uint64_t start,
				       uint64_t end);

void unnamed_code_release(struct unnamed_code *code);

#endif
