/* Records in perf's format that the kernel does not write. */
#ifndef HARDWARE_LIVE_RECORDS_H
#define HARDWARE_LIVE_RECORDS_H

#include "hardware/live_target.h"

/* Appends a record whose body is in two parts. */
void live_put_record(struct bytes_out *records, uint32_t type, struct bytes_in body,
		     struct bytes_in ids);

/* Makes up the COMM and MMAP2 records of a process that is already running. Each ends with `ids`.
 */
struct trail_error *live_describe_target(const struct live_target *target, struct bytes_in ids,
					 struct bytes_out *records);

#endif
