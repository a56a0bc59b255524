#include "engine/runtime/mappings.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/file_time.h"
#include "engine/build_id.h"
#include "engine/runtime/cache.h"
#include "engine/runtime/channel.h"
#include "engine/runtime/guest_memory.h"
#include "engine/runtime/identity.h"
#include "engine/runtime/probes.h"
#include "engine/sys.h"
#include "engine/text.h"

uint32_t module_of_request(struct thread *thread)
{
	int64_t id = channel_ask(thread->channel, REQUEST_MODULE);
	uint32_t module = id < 0 ? 0 : (uint32_t)id;
	probes_add_module(module, thread->channel);
	return module;
}

/* The build id is read here, through the guest's descriptor: the path may soon be another file. */
uint32_t module_of_file(struct thread *thread, int file)
{
	struct request *request = &thread->channel->request;
	struct stat status = {0};
	struct elf_headers headers;
	identity_path_of(file, request->path);
	if (SYS(fstat, file, &status) < 0 || !S_ISREG(status.st_mode) ||
	    !exec_read_headers(file, &headers))
		return 0;

	request->file_size = (uint64_t)status.st_size;
	request->modified = file_time(status.st_mtim);
	request->build_id_size = 0;
	for (unsigned i = 0; i < headers.file.e_phnum && !request->build_id_size; i++) {
		const Elf64_Phdr *segment = &headers.segments[i];
		uint8_t notes[NOTES_BYTES_MAX];
		if (segment->p_type != PT_NOTE)
			continue;
		long size =
			SYS(pread64, file, notes,
			    segment->p_filesz < sizeof(notes) ? segment->p_filesz : sizeof(notes),
			    segment->p_offset);
		find_build_id(notes, size < 0 ? 0 : (size_t)size, segment, request);
	}
	return module_of_request(thread);
}

uint32_t module_of_vdso(struct thread *thread, const struct elf_image *vdso)
{
	struct request *request = &thread->channel->request;
	const Elf64_Phdr *notes = elf_image_segment(vdso, PT_NOTE);
	text_append(request->path, "[vdso]");
	request->file_size = request->modified = request->build_id_size = 0;
	if (notes)
		find_build_id((const uint8_t *)(notes->p_vaddr + vdso->bias), notes->p_filesz,
			      notes, request);
	return module_of_request(thread);
}

uint32_t region_flags(uint64_t protection, bool shared)
{
	uint32_t flags = shared ? REGION_SHARED : 0;
	if (protection & PROT_EXEC)
		flags |= REGION_EXECUTABLE | (protection & PROT_WRITE ? REGION_WRITABLE : 0);
	return flags;
}

static void log_mapping(struct thread *thread, enum record_kind kind, struct region region,
			const char *path)
{
	struct record_map record = {region.start, region.end - region.start,
				    region.module ? region.offset : 0,
				    region.module & ~MODULE_LEFT_OUT};
	log_record(thread, kind, &record, sizeof(record), path);
}

/* The part of [start, end) that begins at `start` and is all alike. */
static struct region piece_at(uint64_t start, uint64_t end)
{
	const struct region *next = regions_next(start);
	if (!next || next->start > start)
		return (struct region){start, next && next->start < end ? next->start : end, 0, 0,
				       0};
	return (struct region){start, next->end < end ? next->end : end,
			       next->offset + (start - next->start), next->module, next->flags};
}

void mappings_replace(struct thread *thread, struct region region, const char *path)
{
	for (uint64_t at = region.start; at < region.end;) {
		struct region old = piece_at(at, region.end);
		if (old.flags & REGION_EXECUTABLE) {
			cache_forget_range(old.start, old.end);
			log_mapping(thread, RECORD_UNMAP, old, NULL);
		}
		at = old.end;
	}
	if (!regions_set(region))
		runtime_fail("can't go on", "the program has over 131,072 shared or code mappings");
	if (region.flags & REGION_EXECUTABLE)
		log_mapping(thread, RECORD_MAP, region, path);
}

void mappings_protect(struct thread *thread, uint64_t start, uint64_t end, uint64_t protection)
{
	while (start < end) {
		struct region piece = piece_at(start, end);
		uint32_t flags = region_flags(protection, piece.flags & REGION_SHARED);
		if (flags != piece.flags) {
			piece.flags = flags;
			mappings_replace(thread, piece, NULL);
		}
		start = piece.end;
	}
}

void mappings_add_image(struct thread *thread, const struct elf_image *image, uint32_t module)
{
	for (unsigned i = 0; i < image->headers.file.e_phnum; i++) {
		const Elf64_Phdr *segment = &image->headers.segments[i];
		uint64_t address = segment->p_vaddr + image->bias;
		uint32_t flags = region_flags((uint64_t)elf_segment_protection(segment), false);
		if (segment->p_type != PT_LOAD || !segment->p_memsz)
			continue;
		struct region region = {page_down(address), page_up(address + segment->p_memsz),
					page_down(segment->p_offset), flags ? module : 0, flags};
		mappings_replace(thread, region, thread->channel->request.path);
	}
}
