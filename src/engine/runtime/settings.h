/* The recording's settings, copied so that the program's stray writes to a channel can't alter
 * them. */
#ifndef RUNTIME_SETTINGS_H
#define RUNTIME_SETTINGS_H

#include "engine/protocol.h"

extern struct settings settings;

#endif
