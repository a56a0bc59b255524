/* What steers a program besides its command and input, kept so that a rerun can take the same path.
 * Variables' values may be secrets, so a trail has only those that shells change by themselves. */
#ifndef QEMU_SURROUNDINGS_H
#define QEMU_SURROUNDINGS_H

enum output_kind {
	OUTPUT_FILE, /* or a pipe: stdio treats them alike */
	OUTPUT_TERMINAL,
	OUTPUT_DEVICE,
};

/* This process's, as a list for a trail's header. Free the list alone; NULL if memory ran out. */
const char **surroundings_describe(int output, const char *sysroot);

/* Each of these takes such a list. An empty one stands for this process's surroundings. */

enum output_kind surroundings_output(const char *const *list);

/* NULL if there was none, or it is gone. */
const char *surroundings_sysroot(const char *const *list);

/* The same variables in the same order, as far as this process has values for them. Free the list
 * alone; NULL if memory ran out. */
const char **surroundings_environment(const char *const *list);

/* The first variable that this process has no value for, or NULL. */
const char *surroundings_missing_variable(const char *const *list);

#endif
