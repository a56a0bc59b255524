/* The guest's memory is part of QEMU's own, and QEMU maps its files as the guest asked. So the
 * kernel's list of QEMU's mappings says where code came from. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "base/file_time.h"
#include "base/maps_line.h"
#include "qemu/plugin/user.h"
#include "trail/lock.h"

#define PAGE_BYTES ((uint64_t)4096)
#define AARCH64_ADDRESS_MASK (((uint64_t)1 << 56) - 1) /* the top byte is a tag */

/* What is left of a region that code has run in. */
struct live_region {
	uint64_t start;
	uint64_t end;
	uint32_t number;
	bool is_file;
};

static struct {
	pthread_mutex_t lock;
	struct live_region *live;
	size_t live_count;
	size_t live_capacity;
	uint32_t count;
	uint32_t generation;
} regions = {.lock = PTHREAD_MUTEX_INITIALIZER};

const void *user_host_address(uint64_t address)
{
	if (user.guest->isa == TRAIL_ISA_AARCH64)
		address &= AARCH64_ADDRESS_MASK;
	return (const void *)(user.guest_base + address);
}

size_t user_read(uint64_t address, void *out, size_t size)
{
	struct iovec local = {out, size}, remote = {(void *)user_host_address(address), size};
	ssize_t result = process_vm_readv(user_thread.log ? (pid_t)user_thread.log->tid : gettid(),
					  &local, 1, &remote, 1, 0);
	return result < 0 ? 0 : (size_t)result;
}

bool user_read_word(uint64_t address, uint64_t *out)
{
	uint8_t bytes[sizeof(*out)];
	size_t size = user.guest->word_bytes;
	if (user_read(address, bytes, size) != size)
		return false;
	*out = guest_number(user.guest, bytes, size);
	return true;
}

bool user_read_string(uint64_t address, char *out, size_t room)
{
	size_t used = 0;
	for (size_t got = 1; got && used < room; used += got) {
		size_t in_page = PAGE_BYTES - (address + used) % PAGE_BYTES;
		got = user_read(address + used, out + used,
				in_page < room - used ? in_page : room - used);
		if (memchr(out + used, '\0', got))
			return true;
	}
	out[used < room ? used : room - 1] = '\0';
	return false;
}

/* `start` is where the file's first byte is mapped, in QEMU's addresses, or 0. */
static void describe_file(const struct maps_line *line, uint64_t start, struct user_file *out)
{
	snprintf(out->path, sizeof(out->path), "%s", line->path);
	struct stat status;
	if (!line->is_deleted && stat(line->path, &status) == 0) {
		out->size = (uint64_t)status.st_size;
		out->modified = file_time(status.st_mtim);
	}
	if (start && start >= user.guest_base)
		user_read(start - user.guest_base, out->start, sizeof(out->start));
}

/* Leaves the results alone if the kernel does not say. */
static void find_mapping(uint64_t address, struct user_region *out, struct user_file *file)
{
	FILE *maps = fopen("/proc/thread-self/maps", "re");
	AUTO_FREE char *text = NULL;
	size_t capacity = 0;
	uint64_t wanted = user.guest_base + address;
	struct maps_line line, first = {0};
	while (maps && getline(&text, &capacity, maps) > 0 && maps_line_parse(text, &line)) {
		if (line.inode && line.offset == 0)
			first = line;
		if (wanted < line.start || wanted >= line.end)
			continue;
		bool is_file = *line.path == '/';
		if (line.start >= user.guest_base)
			*out = (struct user_region){line.start - user.guest_base,
						    line.end - line.start,
						    is_file ? line.offset : 0};
		if (is_file)
			describe_file(&line, first.inode == line.inode ? first.start : 0, file);
		break;
	}
	if (maps)
		fclose(maps);
}

/* The kernel joins neighbours, so a mapping may have grown over regions that we know. */
static void keep_clear_of_others(struct user_region *region, uint64_t address)
{
	uint64_t start = region->address, end = start + region->size;
	for (const struct live_region *other = regions.live;
	     other < regions.live + regions.live_count; other++) {
		if (other->end <= address && other->end > start)
			start = other->end;
		if (other->start > address && other->start < end)
			end = other->start;
	}
	*region =
		(struct user_region){start, end - start, region->offset + start - region->address};
}

static bool add_live(struct live_region region)
{
	if (!ARRAY_RESERVE(regions.live, regions.live_capacity, regions.live_count + 1)) {
		blocks_fail("QEMU is out of memory");
		return false;
	}
	regions.live[regions.live_count++] = region;
	return true;
}

static void log_mapping(enum trail_event_kind kind, struct live_region region)
{
	if (user_thread.log)
		log_event(user_thread.log,
			  &(struct trail_event){.kind = kind,
						.map = {region.start, region.end - region.start, 0,
							region.number}});
}

static struct live_region add_region(uint64_t address)
{
	struct user_file file = {0};
	struct user_region region = {address & -PAGE_BYTES, PAGE_BYTES, 0};
	find_mapping(address, &region, &file);
	keep_clear_of_others(&region, address);
	size_t file_bytes = *file.path ? offsetof(struct user_file, path) + strlen(file.path) : 0;
	blocks_log_record(USER_REGION, &region, sizeof(region), &file, file_bytes);
	struct live_region live = {region.address, region.address + region.size, ++regions.count,
				   *file.path};
	add_live(live);
	if (user_thread.log)
		user_arrive(address);
	log_mapping(TRAIL_EVENT_MAP, live);
	return live;
}

void user_place_block(struct shared_block *head)
{
	HOLD_LOCK(&regions.lock);
	size_t i = regions.live_count;
	while (i && (head->address < regions.live[i - 1].start ||
		     head->address >= regions.live[i - 1].end))
		i--;
	struct live_region region = i ? regions.live[i - 1] : add_region(head->address);
	/* Code from no file may have replaced other code at any time. */
	regions.generation += !region.is_file;
	head->tag = region.number;
	head->generation = regions.generation;
}

void user_forget_regions(uint64_t address, uint64_t size)
{
	HOLD_LOCK(&regions.lock);
	uint64_t end = (address + size + PAGE_BYTES - 1) & -PAGE_BYTES;
	for (size_t i = regions.live_count; i--;) {
		struct live_region old = regions.live[i], gone = old;
		if (old.start >= end || old.end <= address)
			continue;
		regions.live[i] = regions.live[--regions.live_count];
		gone.start = address > old.start ? address : old.start;
		gone.end = end < old.end ? end : old.end;
		if (old.start < gone.start)
			add_live((struct live_region){old.start, gone.start, old.number,
						      old.is_file});
		if (gone.end < old.end)
			add_live((struct live_region){gone.end, old.end, old.number, old.is_file});
		regions.generation++;
		log_mapping(TRAIL_EVENT_UNMAP, gone);
	}
}

uint32_t user_regions_lock(void)
{
	pthread_mutex_lock(&regions.lock);
	return regions.count;
}

void user_regions_unlock(void)
{
	pthread_mutex_unlock(&regions.lock);
}
