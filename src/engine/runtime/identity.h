/* The kernel takes the runtime for the process's executable. The guest must find its own. */
#ifndef RUNTIME_IDENTITY_H
#define RUNTIME_IDENTITY_H

#include "engine/runtime/regions.h"
#include "engine/runtime/thread.h"

/* Leaves `path` empty if /proc can't tell. */
void identity_path_of(int file, char path[PATH_BYTES]);

/* `name` stands in if the file's path is unknown. */
void identity_set_program(int file, const char *name);

/* `code` is one whole mapping of that file, or NULL. */
void identity_set_mapping(const struct region *code);

/* A path that leads to the file if any does, and otherwise the one that did. */
const char *identity_program_path(void);

/* Whether it is /proc/self/exe, by any of its names. */
bool identity_names_program(const struct thread *thread, const char *path);

long identity_read_link(uint64_t buffer, int size);

#endif
