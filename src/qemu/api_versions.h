/* Functions of QEMU's plugin interface change their signatures between versions, so a plugin can
 * only trust those that it has met. */
#ifndef QEMU_API_VERSIONS_H
#define QEMU_API_VERSIONS_H

#include <stdbool.h>
#include <stdint.h>

#define API_VERSIONS_TESTED "1 (QEMU 7.2), 4 (10.0) and 5 (10.2)"

static inline bool api_version_is_tested(uint32_t version)
{
	return version == 1 || version == 4 || version == 5;
}

#endif
