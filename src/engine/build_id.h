/* Finds the GNU build id among an ELF segment's notes, without libc. */
#ifndef ENGINE_BUILD_ID_H
#define ENGINE_BUILD_ID_H

#include <elf.h>
#include <string.h>

#include "engine/protocol.h"

#define NOTES_BYTES_MAX 1024

static inline size_t align_up(size_t size, size_t alignment)
{
	return (size + alignment - 1) & -alignment;
}

static inline void find_build_id(const uint8_t *notes, size_t size, const Elf64_Phdr *segment,
				 struct request *request)
{
	size_t alignment = segment->p_align == 8 ? 8 : 4;
	Elf64_Nhdr note;
	for (size_t at = 0; at + sizeof(note) <= size;) {
		memcpy(&note, notes + at, sizeof(note));
		size_t body = align_up(at + sizeof(note) + note.n_namesz, alignment);
		if (body + note.n_descsz > size)
			return;
		if (note.n_type == NT_GNU_BUILD_ID && note.n_namesz == sizeof("GNU") &&
		    !memcmp(notes + at + sizeof(note), "GNU", sizeof("GNU")) &&
		    note.n_descsz <= TRAIL_BUILD_ID_MAX) {
			request->build_id_size = note.n_descsz;
			memcpy(request->build_id, notes + body, note.n_descsz);
		}
		at = align_up(body + note.n_descsz, alignment);
	}
}

#endif
