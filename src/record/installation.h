/* Where the parts that go into a program are. */
#ifndef RECORD_INSTALLATION_H
#define RECORD_INSTALLATION_H

#include "base/error.h"
#include "engine/protocol.h"

/* Fills in the paths. */
struct trail_error *installation_find(struct settings *settings);

#endif
