#include "extract/benchmark_file.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "engine/installation.h"
#include "isa/isa.h"

#define HARNESS_BYTES_MAX ((off_t)16 << 20)
/* The largest page of any of our targets. */
#define ALIGNMENT ((uint64_t)1 << 16)
/* The kernel puts the heap just after the last segment, and qemu-user reserves room for it. */
#define HEAP_ROOM ((uint64_t)64 << 20)

struct harness {
	uint8_t *bytes;
	size_t size;
	bool swaps;
	uint8_t *spare_segment; /* its note, which becomes the payload's */
	uint64_t start;
	uint64_t end;
};

static uint64_t align_up(uint64_t value)
{
	return (value + ALIGNMENT - 1) & -ALIGNMENT;
}

static uint64_t load(const struct harness *harness, const uint8_t *from, size_t size)
{
	bool is_big = harness->bytes[EI_DATA] == ELFDATA2MSB;
	uint64_t value = 0;
	for (size_t i = 0; i < size; i++)
		value = value << 8 | from[is_big ? i : size - 1 - i];
	return value;
}

#define FIELD(harness, at, type, member) \
	load(harness, (at) + offsetof(type, member), sizeof(((type *)NULL)->member))

static bool find_segments(struct harness *harness)
{
	if (harness->size < sizeof(Elf64_Ehdr) || memcmp(harness->bytes, ELFMAG, SELFMAG) != 0)
		return false;
	uint64_t first = FIELD(harness, harness->bytes, Elf64_Ehdr, e_phoff);
	uint64_t count = FIELD(harness, harness->bytes, Elf64_Ehdr, e_phnum);
	if (first > harness->size || count > (harness->size - first) / sizeof(Elf64_Phdr))
		return false;
	for (size_t i = 0; i < count; i++) {
		uint8_t *segment = harness->bytes + first + i * sizeof(Elf64_Phdr);
		uint64_t type = FIELD(harness, segment, Elf64_Phdr, p_type);
		uint64_t start = FIELD(harness, segment, Elf64_Phdr, p_vaddr);
		if (type == PT_NOTE || type == PT_LOAD)
			harness->spare_segment = type == PT_NOTE ? segment : NULL;
		if (type != PT_LOAD)
			continue;
		harness->start = harness->end ? harness->start : start & -ALIGNMENT;
		harness->end = align_up(start + FIELD(harness, segment, Elf64_Phdr, p_memsz));
	}
	harness->swaps = (harness->bytes[EI_DATA] == ELFDATA2MSB) !=
			 (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__);
	return harness->spare_segment;
}

static struct trail_error *read_harness(enum trail_isa isa, struct harness *out)
{
	char name[64], path[PATH_BYTES];
	struct stat status;
	snprintf(name, sizeof(name), "backtrail-harness-%s", isa_name(isa));
	struct trail_error *err = installation_find_file(name, path);
	if (err && isa != TRAIL_ISA_X86_64)
		return error_wrap(
			err,
			"benchmarks for %s need Clang and that ISA's binutils when Backtrail "
			"is built (`scripts/install-packages cross`)",
			isa_name(isa));
	if (err)
		return err;
	AUTO_CLOSE int file = open(path, O_RDONLY | O_CLOEXEC);
	if (fstat(file, &status) < 0)
		return error_system(errno, "can't read %s", path);
	out->size = (size_t)status.st_size;
	out->bytes = status.st_size <= HARNESS_BYTES_MAX ? malloc(out->size + 1) : NULL;
	if (!out->bytes || read(file, out->bytes, out->size) != status.st_size ||
	    !find_segments(out))
		return error_new(TRAIL_ERROR_SYSTEM, "%s is damaged; reinstall Backtrail", path);
	return NULL;
}

struct trail_error *benchmark_file_check_harness(enum trail_isa isa)
{
	struct harness harness = {0};
	struct trail_error *err = read_harness(isa, &harness);
	free(harness.bytes);
	return err;
}

static uint64_t payload_size(const struct capture *capture)
{
	return sizeof(struct payload_header) +
	       capture->page_count * (sizeof(struct payload_page) + PAYLOAD_PAGE_BYTES) +
	       capture->stop_count * sizeof(*capture->stops) +
	       capture->change_count * sizeof(*capture->changes) +
	       capture->ignored_count * sizeof(*capture->ignored) +
	       (capture->data_size + 7) / 8 * 8;
}

static struct trail_error *place_payload(const struct capture *capture,
					 const struct harness *harness, uint64_t *out)
{
	uint64_t address = harness->end;
	for (size_t i = 0; i < capture->page_count; i++) {
		uint64_t page = capture->pages[i].head.address;
		if (page >= harness->start && page < harness->end)
			return capture_refuse(capture->span,
					      "it uses 0x%" PRIx64 ", where the harness must be",
					      page);
		if (page >= address && page < address + payload_size(capture) + HEAP_ROOM)
			address = align_up(page + PAYLOAD_PAGE_BYTES);
	}
	*out = address;
	return NULL;
}

static void write_words(const struct harness *harness, const void *words, size_t size, FILE *out)
{
	for (size_t at = 0; at < size; at += sizeof(uint64_t)) {
		uint64_t word;
		memcpy(&word, (const uint8_t *)words + at, sizeof(word));
		word = harness->swaps ? __builtin_bswap64(word) : word;
		fwrite_unlocked(&word, sizeof(word), 1, out);
	}
}

static void write_zeros(size_t count, FILE *out)
{
	while (count--)
		putc_unlocked(0, out);
}

static void write_harness(const struct harness *harness, uint64_t address, uint64_t size, FILE *out)
{
	uint32_t kind[] = {PT_LOAD, PF_R};
	uint64_t place[] = {align_up(harness->size), address, address, size, size, ALIGNMENT};
	size_t before = (size_t)(harness->spare_segment - harness->bytes);
	size_t after = before + sizeof(Elf64_Phdr);
	for (size_t i = 0; harness->swaps && i < 2; i++)
		kind[i] = __builtin_bswap32(kind[i]);
	fwrite(harness->bytes, 1, before, out);
	fwrite(kind, sizeof(kind), 1, out);
	write_words(harness, place, sizeof(place), out);
	fwrite(harness->bytes + after, 1, harness->size - after, out);
	write_zeros(align_up(harness->size) - harness->size, out);
}

static void write_registers(const struct harness *harness,
			    const struct payload_registers *registers, FILE *out)
{
	write_words(harness, registers->general, sizeof(registers->general), out);
	fwrite(registers->others, sizeof(registers->others), 1, out);
}

static void write_payload(const struct harness *harness, const struct capture *capture, FILE *out)
{
	uint64_t counts[] = {PAYLOAD_MAGIC,	    region_length(capture->span),
			     capture->page_count,   capture->stop_count,
			     capture->change_count, capture->ignored_count,
			     capture->data_size};
	_Static_assert(sizeof(counts) == offsetof(struct payload_header, initial), "layout");
	write_words(harness, counts, sizeof(counts), out);
	write_registers(harness, &capture->initial, out);
	write_registers(harness, &capture->final, out);
	for (size_t i = 0; i < capture->page_count; i++)
		write_words(harness, &capture->pages[i].head, sizeof(struct payload_page), out);
	write_words(harness, capture->stops, capture->stop_count * sizeof(*capture->stops), out);
	write_words(harness, capture->changes, capture->change_count * sizeof(*capture->changes),
		    out);
	write_words(harness, capture->ignored, capture->ignored_count * sizeof(*capture->ignored),
		    out);
	if (capture->data_size)
		fwrite(capture->data, capture->data_size, 1, out);
	write_zeros(-capture->data_size % 8, out);
	for (size_t i = 0; i < capture->page_count; i++)
		fwrite(capture->pages[i].bytes, PAYLOAD_PAGE_BYTES, 1, out);
}

struct trail_error *benchmark_file_write(const struct capture *capture, FILE *out)
{
	struct harness harness = {0};
	uint64_t address = 0;
	struct trail_error *err = read_harness(capture->isa, &harness);
	err = err ? err : place_payload(capture, &harness, &address);
	if (!err) {
		write_harness(&harness, address, payload_size(capture), out);
		write_payload(&harness, capture, out);
	}
	free(harness.bytes);
	return err;
}
