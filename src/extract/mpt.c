#include "extract/mpt.h"

#include <inttypes.h>
#include <string.h>

#include "base/cleanup.h"
#include "extract/access_trace.h"
#include "extract/benchmark_run.h"
#include "extract/mpt_registers.h"
#include "isa/isa.h"

#define LINE_BYTES 16
#define WORD_BYTES 4

const char *const mpt_suffixes[MPT_FILE_COUNT] = {".trace", ".mps", ".mpt"};

/* Of a byte, besides an enum payload_use. */
#define STARTS_INSTRUCTION 8

struct writer {
	const struct capture *capture;
	FILE *trace;
	uint8_t **marks; /* for each byte of each page that runs */
	const struct capture_page *latest;
};

struct trail_error *mpt_check_isa(enum trail_isa isa)
{
	return benchmark_emulator(isa)
		       ? NULL
		       : error_new(TRAIL_ERROR_UNSUPPORTED,
				   "--format mpt is for RISC-V 64, ppc64, ppc64le, s390x and "
				   "AArch64, "
				   "and not for %s, which Microprobe lacks; leave it out",
				   isa_name(isa));
}

static void mark(struct writer *writer, uint64_t address, unsigned bits)
{
	if (!writer->latest || address - writer->latest->head.address >= PAYLOAD_PAGE_BYTES)
		writer->latest = capture_find_page(writer->capture, address);
	uint8_t *marks =
		writer->latest ? writer->marks[writer->latest - writer->capture->pages] : NULL;
	if (marks)
		marks[address % PAYLOAD_PAGE_BYTES] |= (uint8_t)bits;
}

/* There is a line for every instruction, which makes printf too slow. */
static void write_access(void *context, struct traced_access access)
{
	struct writer *writer = context;
	bool is_fetch = access.use == PAYLOAD_EXECUTED;
	char line[64], *end = line + sizeof(line), *at = end;
	*--at = '\n';
	for (uint64_t size = access.size; size; size /= 10)
		*--at = (char)('0' + size % 10);
	*--at = ' ';
	for (int shift = 0; shift == 0 || (shift < 64 && access.address >> shift); shift += 4)
		*--at = "0123456789abcdef"[access.address >> shift & 15];
	for (const char *head = is_fetch		     ? "x0 R I"
				: access.use == PAYLOAD_READ ? "x0 R D"
							     : "x0 W D";
	     *head; head++)
		*--at = *head;
	fwrite_unlocked(at, 1, (size_t)(end - at), writer->trace);
	for (size_t i = 0; i < access.size; i++)
		mark(writer, access.address + i,
		     access.use | (is_fetch && !i ? STARTS_INSTRUCTION : 0));
}

static unsigned marks_of_line(const uint8_t *marks, size_t at)
{
	unsigned all = 0;
	for (size_t i = 0; marks && i < LINE_BYTES; i++)
		all |= marks[at + i];
	return all;
}

/* Microprobe decodes from the start of a line. Where lengths vary, that must not be inside an
 * instruction, so what the region never uses becomes no-ops. */
static uint8_t code_byte(enum trail_isa isa, const uint8_t *bytes, const uint8_t *marks, size_t at)
{
	if (marks[at] || marks[at ^ 1])
		return bytes[at];
	return isa == TRAIL_ISA_RISCV64 ? at % 2 == 0 : isa == TRAIL_ISA_S390X ? 7 : bytes[at];
}

/* A line with only the end of an instruction goes on from the last, or Microprobe would drop it. */
static void write_code(enum trail_isa isa, const struct capture_page *page, const uint8_t *marks,
		       FILE *out)
{
	for (size_t line = 0; line < PAYLOAD_PAGE_BYTES; line += LINE_BYTES) {
		unsigned use = marks_of_line(marks, line);
		if (use & STARTS_INSTRUCTION)
			fprintf(out, "  0x%" PRIx64 ":\n", page->head.address + line);
		for (size_t at = line; use & PAYLOAD_EXECUTED && at < line + LINE_BYTES;
		     at += WORD_BYTES) {
			fputs("    0x", out);
			for (size_t i = 0; i < WORD_BYTES; i++)
				fprintf(out, "%02x",
					code_byte(isa, page->bytes, marks,
						  at + (mpt_is_big_endian(isa)
								? i
								: WORD_BYTES - 1 - i)));
			fputc('\n', out);
		}
	}
}

/* Of a page that runs, only lines that are used as data and hold no code. */
static void write_memory(const struct capture_page *page, const uint8_t *marks, FILE *out)
{
	for (size_t start = 0, end; start < PAYLOAD_PAGE_BYTES; start = end + LINE_BYTES) {
		for (end = start; end < PAYLOAD_PAGE_BYTES; end += LINE_BYTES) {
			unsigned use = marks_of_line(marks, end);
			if (marks && (!use || use & PAYLOAD_EXECUTED))
				break;
		}
		if (end == start)
			continue;
		fprintf(out, "M %016" PRIx64 " ", page->head.address + start);
		for (size_t at = start; at < end; at++) {
			putc_unlocked("0123456789abcdef"[page->bytes[at] >> 4], out);
			putc_unlocked("0123456789abcdef"[page->bytes[at] & 15], out);
		}
		fputc('\n', out);
	}
}

static void write_head(const struct capture *capture, const char *name, FILE *out)
{
	uint64_t length = region_length(capture->span);
	fprintf(out,
		"; For %s. The code is a raw dump: give mp_mpt2elf --raw-bin.\n"
		"[MPT]\nmpt_version = 0.5\n\n[STATE]\ncontents = %s%s\n\n"
		"[TRACE]\nroi_memory_access_trace = %s%s\ninstruction_count = %" PRIu64 "\n"
		"roi_start_instruction = 0\nroi_end_instruction = %" PRIu64 "\n\n"
		"[CODE]\ndefault_address = 0x%" PRIx64 "\ninstructions =\n",
		isa_name(capture->isa), name, mpt_suffixes[MPT_STATE], name,
		mpt_suffixes[MPT_TRACE], length, length,
		capture->initial.general[isa_pc_register(capture->isa)]);
}

struct trail_error *mpt_write(const struct capture *capture, const char *benchmark_path,
			      FILE *const out[MPT_FILE_COUNT])
{
	AUTO_FREE uint8_t **marks = calloc(capture->page_count + 1, sizeof(*marks));
	if (!marks)
		return error_no_memory();
	struct writer writer = {capture, out[MPT_TRACE], marks, NULL};
	struct trail_error *err = NULL;
	for (size_t i = 0; !err && i < capture->page_count; i++) {
		if (capture->pages[i].head.use & PAYLOAD_EXECUTED &&
		    !(marks[i] = calloc(PAYLOAD_PAGE_BYTES, 1)))
			err = error_no_memory();
	}
	err = err ? err : access_trace_walk(capture, benchmark_path, write_access, &writer);
	write_head(capture, strrchr(benchmark_path, '/') + 1, out[MPT_DEFINITION]);
	mpt_write_registers(capture->isa, &capture->initial, out[MPT_STATE]);
	for (size_t i = 0; i < capture->page_count; i++) {
		if (marks[i])
			write_code(capture->isa, &capture->pages[i], marks[i], out[MPT_DEFINITION]);
		write_memory(&capture->pages[i], marks[i], out[MPT_STATE]);
		free(marks[i]);
	}
	return err;
}
