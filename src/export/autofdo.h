/* What the two compilers' sample profiles share: a tree of functions and those inlined in them.
 *
 * Things are instances of functions: (parent, or 0), (location), (name). Their `count` is of
 * entries, and `extra` is the sum of all their lines, inlined ones too.
 * Counts are (instance), (location), and then nothing for a line, (name) for the target of a call,
 * or (name, instance) for an inlined function, whose location has AUTOFDO_INLINED. */
#ifndef EXPORT_AUTOFDO_H
#define EXPORT_AUTOFDO_H

#include "export/sum.h"

/* A location has the line's distance from its function's first above a 16-bit discriminator. */
#define AUTOFDO_LINE_SHIFT 16
#define AUTOFDO_INLINED (UINT64_C(1) << 32)

struct trail_error *autofdo_add(struct sum *sum, const struct export_job *job, bool is_for_gcc);

#endif
