/* One line of /proc/PID/maps. */
#ifndef BASE_MAPS_LINE_H
#define BASE_MAPS_LINE_H

#include <stdbool.h>
#include <stdint.h>

/* What the kernel puts after the path of a file that is gone. */
#define MAPS_DELETED " (deleted)"

struct maps_line {
	uint64_t start;
	uint64_t end;
	uint64_t offset;
	uint64_t inode;
	const char *permissions; /* four letters, such as r-xp */
	const char *path;	 /* may be empty, or a name such as [vdso] */
	bool is_deleted;	 /* the path names another file now, or none */
};

/* `*out` points into `text`, which is changed. False if the line has an unknown form. */
bool maps_line_parse(char *text, struct maps_line *out);

#endif
