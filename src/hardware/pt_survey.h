/* What the times in a file of raw PT say of its order, from a few reads. */
#ifndef HARDWARE_PT_SURVEY_H
#define HARDWARE_PT_SURVEY_H

#include "hardware/capture.h"

struct pt_survey {
	uint64_t first_tsc; /* the earliest in a PSB+; 0 if there is none */
	/* If its times go back, it is the dump of a ring. The oldest bytes then meet the newest
	 * somewhere between these two, and nothing in the trace says where. */
	bool is_ring;
	uint64_t newest_header_end;
	uint64_t oldest_psb;
};

struct trail_error *pt_survey(const struct capture *capture, unsigned errata,
			      struct pt_survey *out);

#endif
