/* What a user says of the processor that made a trace. */
#ifndef HARDWARE_PT_SETTINGS_H
#define HARDWARE_PT_SETTINGS_H

#include "hardware/pt.h"

/* F/M[/S], as for --cpu. It sets only those three. */
struct trail_error *pt_parse_cpu(const char *text, struct pt_processor *processor);

/* mtc=N,ratio=N/D,nominal=N,mhz=N in any order and number, as for --pt-clock. */
struct trail_error *pt_parse_clock(const char *text, struct pt_options *options);

/* Each is START/SIZE, as for --pt-filter. `items` ends with NULL, or is NULL. */
struct trail_error *pt_parse_filters(char *const *items, struct pt_options *options);

#endif
