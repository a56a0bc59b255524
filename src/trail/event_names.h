#ifndef TRAIL_EVENT_NAMES_H
#define TRAIL_EVENT_NAMES_H

#include <backtrail/event.h>

/* As JSON and the database spell it. */
const char *event_kind_name(enum trail_event_kind kind);

#endif
