/* Where files are mapped. Replay has a copy of each as it was then, but a mapping shows its file as
 * that is now. So when the process changes a file, what its mappings then show is logged. */
#ifndef STATE_VIEWS_H
#define STATE_VIEWS_H

#include <sys/stat.h>

#include "engine/state/ranges.h"
#include "engine/state/state.h"

/* Each range's value is its address less its offset in the file. */
extern struct ranges view_ranges;

void views_add(uint64_t start, uint64_t size, const struct stat *status, uint64_t offset);

/* A mapped file may be open for writing, so from now on each write is looked at. */
void views_expect_changes(void);

/* After any call. */
void views_follow_call(struct thread *thread, const struct syscall_note *note, long result);

/* Shared memory may have been written, and other mappings may show the same bytes. */
void views_follow_store(struct thread *thread, uint64_t address, uint64_t size);

/* This range has been discarded or become readable, so it may show a change only now. */
void views_refresh(struct thread *thread, uint64_t start, uint64_t end);

#endif
