/* The crash report, as text. */
#ifndef CLI_CRASH_VIEW_H
#define CLI_CRASH_VIEW_H

/* Prints the short report on stderr if the trail's first process died of a signal. Trouble with
 * the trail is only a warning. */
void crash_print_short(const char *trail_path);

#endif
