/* How much memory the xsave family covers. The layout is this processor's, as it is in a replay. */
#ifndef ISA_XSAVE_AREA_H
#define ISA_XSAVE_AREA_H

#include <stdint.h>

enum xsave_form {
	XSAVE_STANDARD,
	XSAVE_COMPACT,
};

/* Up to the end of the last component in `wanted`, which is the instruction's edx:eax. */
uint64_t xsave_area_size(uint64_t wanted, enum xsave_form form);

#endif
