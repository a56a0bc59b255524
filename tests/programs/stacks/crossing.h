/* A library that calls back and forth with its program, for recording only one of them. */
#ifndef PROGRAMS_STACKS_CROSSING_H
#define PROGRAMS_STACKS_CROSSING_H

#include <stddef.h>

/* Each of these ends with a jump into libc. */
size_t library_length(const char *text);
void library_sort(const char **words, size_t count);

/* Calls `last` from under that many frames of itself. */
void library_descend(int depth, void (*last)(void));

void library_jump_to(void (*function)(void));
void library_throw();

#endif
