/* Names for code that hold from one run to the next, wherever it was loaded. */
#ifndef ANALYSIS_CODE_IDENTITY_H
#define ANALYSIS_CODE_IDENTITY_H

#include <backtrail/trail.h>

#include "analysis/pair_map.h"

struct module_identity {
	uint64_t hash;	   /* of its build id, or else of its name and size; never 0 */
	bool is_system;	   /* a shared library of the system's, the vDSO or the kernel */
	bool is_anonymous; /* no file on a disk holds it */
};

#define IDENTITIES_CACHED 256

/* Start with {.trail = trail}. It needs no releasing. */
struct code_identities {
	const struct trail *trail;
	uint32_t modules[IDENTITIES_CACHED];
	struct module_identity cached[IDENTITIES_CACHED];
};

struct module_identity module_identify(const struct trail *trail, uint32_t module);

static inline struct module_identity code_identity_of(struct code_identities *identities,
						      uint32_t module)
{
	size_t slot = module % IDENTITIES_CACHED;
	if (identities->modules[slot] != module || !identities->cached[slot].hash) {
		identities->modules[slot] = module;
		identities->cached[slot] = module_identify(identities->trail, module);
	}
	return identities->cached[slot];
}

/* Anonymous code moves by whole pages. Where the trail knows of no module, as on bare metal, the
 * offset is an address, and is taken to be fixed. */
static inline struct pair code_key(struct module_identity module, uint64_t offset)
{
	return (struct pair){module.hash, module.is_anonymous ? offset % 4096 : offset};
}

static inline bool code_key_equal(struct pair a, struct pair b)
{
	return a.first == b.first && a.second == b.second;
}

uint64_t code_hash_text(const char *text);

#endif
