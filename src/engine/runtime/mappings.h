/* Keeps the regions, the code cache and the trail in step with the guest's mappings. */
#ifndef RUNTIME_MAPPINGS_H
#define RUNTIME_MAPPINGS_H

#include "engine/runtime/elf_image.h"
#include "engine/runtime/regions.h"
#include "engine/runtime/thread.h"

/* These give a module's id, or 0, and leave its path in the channel's request. */
uint32_t module_of_request(struct thread *thread);
uint32_t module_of_file(struct thread *thread, int file);
uint32_t module_of_vdso(struct thread *thread, const struct elf_image *vdso);

uint32_t region_flags(uint64_t protection, bool shared);

/* These need the lock. `path` is for the event, and may be NULL. */
void mappings_replace(struct thread *thread, struct region region, const char *path);
void mappings_protect(struct thread *thread, uint64_t start, uint64_t end, uint64_t protection);
void mappings_add_image(struct thread *thread, const struct elf_image *image, uint32_t module);

#endif
