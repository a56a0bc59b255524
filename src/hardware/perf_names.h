/* The events that every kernel has, by the names that perf gives them. */
#ifndef HARDWARE_PERF_NAMES_H
#define HARDWARE_PERF_NAMES_H

#include <linux/perf_event.h>
#include <stdbool.h>

/* NULL if it has none. */
const char *perf_name_of(const struct perf_event_attr *attr);

/* Sets the type and the config. It also takes rNNN, a raw code in hexadecimal. */
bool perf_name_parse(const char *name, struct perf_event_attr *attr);

#endif
