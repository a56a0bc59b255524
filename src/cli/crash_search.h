/* What `record --state` does after a fault: it replays the trail, and adds the cause to it. */
#ifndef CLI_CRASH_SEARCH_H
#define CLI_CRASH_SEARCH_H

/* A nameless file for a copy of a trail that goes to standard output, if that can't be read back;
 * otherwise 0. */
int crash_search_open_copy(void);

/* `path` is NULL if the trail went to standard output. Trouble is only a warning. The signals that
 * cancel it must be blocked. */
void crash_search(const char *path, int copy);

#endif
