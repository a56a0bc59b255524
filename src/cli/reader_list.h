/* For commands that read several trails, or whose exit status is an answer, as that of grep is. */
#ifndef CLI_READER_LIST_H
#define CLI_READER_LIST_H

#include "cli/reader.h"

enum {
	EXIT_TROUBLE = 2
};

struct trail_list {
	char **paths;
	size_t count;
	size_t capacity;
};

/* `names` ends with NULL. A folder stands for each *.trail in it, and must have one. */
struct trail_error *trail_list_add(struct trail_list *list, char *const *names);
void trail_list_release(struct trail_list *list);

#define AUTO_TRAIL_LIST __attribute__((cleanup(trail_list_release)))

/* Opens a trail that has flow and, unless it is followed, selects. Close the reader even after a
 * failure. */
struct trail_error *reader_start(struct reader *reader, const struct arguments *arguments,
				 const char *path, bool follows);

/* Prints and destroys the error. Returns EXIT_TROUBLE. */
int print_trouble(struct trail_error *error);

#endif
