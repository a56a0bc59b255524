#include "gdb/flow_image.h"

#include <elf.h>
#include <string.h>
#include <sys/param.h>

#include "analysis/stack_pieces.h"
#include "base/array.h"
#include "base/text.h"
#include "gdb/flow_frames.h"
#include "gdb/flow_walk.h"
#include "gdb/loose_code.h"
#include "gdb/register_isas.h"
#include "gdb/unnamed_functions.h"
#include "symbols/module_files.h"
#include "symbols/module_shape.h"
#include "trail/code_names.h"
#include "trail/threads.h"

/* Where streams are CPUs, a space holds every process's code, and only the flow tells whose. So
 * this many of a process's chunks are read, spread evenly; other files show as they are met. */
#define SAMPLED_CHUNKS 256u
#define VDSO_PAGE_SIZE 4096u

/* If the loader never ran, it is said to be here, out of the way: GDB would guess it at the pc. */
#define NO_LOADER_32 (FRAME_TABLE_32 + 2 * (STACK_DEPTH_MAX * FRAME_ROW_SIZE))
#define NO_LOADER_64 (NO_LOADER_32 - FRAME_TABLE_32 + FRAME_TABLE_64)

struct placement {
	uint32_t module;
	uint64_t load; /* an address less its offset in the file */
	uint64_t bias; /* an address less the one that it was linked at */
	bool has_file;
	bool is_shown;
	bool is_vdso;
	struct module_shape shape;
};

struct flow_image {
	const struct trail *trail;
	struct symbols *symbols;
	struct placement *placements; /* in the order that they were met */
	size_t count;
	size_t capacity;
	size_t latest;	/* the last one that was looked up */
	size_t program; /* SIZE_MAX for none */
	struct loose_code loose;
	struct unnamed_functions unnamed;
	struct target_library *libraries;
	bool out_of_memory;
};

static bool is_at(const struct placement *placement, struct stack_place code)
{
	return placement->module == code.module && placement->load == code.address - code.offset;
}

static struct placement describe(struct flow_image *image, struct stack_place code)
{
	struct placement placement = {.module = code.module, .load = code.address - code.offset};
	uint64_t linked = 0;
	placement.has_file =
		module_linked_address(image->symbols, code.module, code.offset, &linked) &&
		module_shape(image->symbols, code.module, &placement.shape);
	placement.bias = code.address - linked;
	/* GDB reads the vDSO from memory, with the section headers that follow its one segment. */
	placement.is_vdso =
		strcmp(trail_module_find(image->trail, code.module)->path, "[vdso]") == 0;
	struct module_file file = module_file(image->symbols, code.module, ATTACHMENT_BINARY);
	if (placement.is_vdso && placement.shape.constants[0].bytes == file.bytes)
		placement.shape.constants[0].size = file.size;
	return placement;
}

/* NULL for code that came from no file. */
static struct placement *place(struct flow_image *image, struct stack_place code)
{
	if (image->latest < image->count && is_at(&image->placements[image->latest], code))
		return &image->placements[image->latest];
	if (!code.module || symbols_module_is_anonymous(image->symbols, code.module) ||
	    !trail_module_find(image->trail, code.module))
		return NULL;

	size_t i = 0;
	while (i < image->count && !is_at(&image->placements[i], code))
		i++;
	if (i == image->count) {
		if (!ARRAY_RESERVE(image->placements, image->capacity, i + 1)) {
			image->out_of_memory = true;
			return NULL;
		}
		image->placements[image->count++] = describe(image, code);
	}
	image->latest = i;
	return &image->placements[i];
}

static bool overlap(const struct placement *a, const struct placement *b)
{
	return a->bias + a->shape.low < b->bias + b->shape.high &&
	       b->bias + b->shape.low < a->bias + a->shape.high;
}

static bool can_show(const struct flow_image *image, const struct placement *wanted)
{
	if (!wanted || !wanted->has_file || wanted->is_shown)
		return false;
	/* A file with several code segments has a placement for each, all with one bias. */
	for (size_t i = 0; i < image->count; i++) {
		const struct placement *other = &image->placements[i];
		bool is_same = other->module == wanted->module && other->bias == wanted->bias;
		if (other->is_shown && (is_same || (i == image->program && overlap(other, wanted))))
			return false;
	}
	return true;
}

static bool show(struct flow_image *image, struct placement *wanted)
{
	if (!can_show(image, wanted))
		return false;
	for (size_t i = 0; i < image->count; i++)
		if (overlap(&image->placements[i], wanted))
			image->placements[i].is_shown = false;
	wanted->is_shown = true;
	return true;
}

bool flow_image_show(struct flow_image *image, struct stack_place code)
{
	return show(image, place(image, code));
}

bool flow_image_hides_any(const struct flow_image *image)
{
	for (size_t i = 0; i < image->count; i++)
		if (can_show(image, &image->placements[i]))
			return true;
	return false;
}

bool flow_image_hides(struct flow_image *image, struct stack_place code)
{
	return can_show(image, place(image, code));
}

static void add_block(struct flow_image *image, uint32_t space, uint32_t number,
		      const struct trail_block *block)
{
	struct placement *placement = place(
		image, (struct stack_place){block->address, block_offset(block), block->module});
	if (!placement || !placement->has_file ||
	    !module_shape_constant(&placement->shape, block->address - placement->bias))
		image->out_of_memory |= !loose_code_add(&image->loose, space, number, block);
	else
		image->out_of_memory |=
			!unnamed_functions_add(&image->unnamed, image->symbols, block);
}

static bool is_named_kernel(const struct trail *trail, uint32_t module)
{
	const struct trail_module *found = trail_module_find(trail, module);
	return found && strcmp(found->path, KALLSYMS_MODULE) == 0;
}

/* Code that is damaged is only not there to be read. */
static void add_space(struct flow_image *image, struct space_code *code, bool only_kernel)
{
	const struct trail_block *block = NULL;
	struct trail_error *err = NULL;
	for (uint32_t number = 0; !(err = space_code_next_block(code, &number, &block)) && block;) {
		if (!only_kernel || is_named_kernel(image->trail, block->module))
			add_block(image, space_code_space(code), number - 1, block);
		if (number % FLOW_RUNS_MAX == 0)
			space_code_unpin(code);
	}
	trail_error_destroy(err);
}

/* A CPU's chunk does not end at an exec, so part of it may be another program's. */
static void add_chunk(struct flow_image *image, struct space_code *code,
		      const struct flow_chunk *chunk, const struct flow_span *span,
		      struct flow *flow)
{
	struct trail_error *err = trail_flow_read(image->trail, chunk, flow);
	uint8_t seen[FLOW_RUNS_MAX] = {0};
	uint64_t next = chunk->first.index;
	for (uint32_t i = 0; !err && i < flow->step_count && next <= span->last.index; i++) {
		next += flow->runs[flow->steps[i]].count;
		if (next <= span->first)
			continue;
		const struct trail_block *block = NULL;
		uint32_t number = flow->runs[flow->steps[i]].block;
		if (!seen[flow->steps[i]] && !(err = space_code_block(code, number, &block)))
			add_block(image, chunk->space, number, block);
		seen[flow->steps[i]] = 1;
	}
	trail_error_destroy(err);
}

static const struct flow_chunk *chunks_in(const struct trail *trail, const struct flow_span *span,
					  size_t *count)
{
	size_t all = 0;
	const struct flow_chunk *chunks = trail_flow_chunks(trail, span->stream, &all);
	size_t first = flow_chunks_through(chunks, all, span->first);
	first -= first > 0;
	*count = flow_chunks_through(chunks, all, span->last.index) - first;
	return chunks + first;
}

static struct trail_error *add_threads(struct flow_image *image, const struct flow_threads *threads)
{
	size_t total = 0;
	for (size_t i = 0, count = 0; i < threads->count; i++, total += count)
		chunks_in(image->trail, &threads->items[i].span, &count);
	size_t stride = total / SAMPLED_CHUNKS + 1;

	struct space_code *code = NULL;
	struct flow flow = {0};
	struct trail_error *err = NULL;
	bool has_cpus = trail_has_cpus(image->trail);
	for (size_t i = 0, seen = 0; !err && i < threads->count; i++) {
		size_t count = 0;
		const struct flow_chunk *chunks =
			chunks_in(image->trail, &threads->items[i].span, &count);
		for (size_t j = 0; !err && j < count; j++) {
			bool is_new = !code || space_code_space(code) != chunks[j].space;
			bool is_sampled = has_cpus && seen++ % stride == 0;
			if (!is_new && !is_sampled)
				continue;
			err = flow_enter_space(image->trail, &code, chunks[j].space);
			if (!err && is_new)
				add_space(image, code, has_cpus);
			if (!err && is_sampled)
				add_chunk(image, code, &chunks[j], &threads->items[i].span, &flow);
		}
	}
	flow_release(&flow);
	space_code_close(code);
	return !err && image->out_of_memory ? error_no_memory() : err;
}

/* A kernel is a program too, and counts only if the process ran no other. */
static size_t find_program(const struct flow_image *image)
{
	size_t found = SIZE_MAX;
	uint64_t lowest = UINT64_MAX;
	for (size_t i = 0; i < image->count; i++) {
		const struct placement *placement = &image->placements[i];
		uint64_t address = placement->bias + placement->shape.low;
		if (placement->has_file && placement->shape.is_program && address < lowest) {
			found = i;
			lowest = address;
		}
	}
	return found;
}

struct trail_error *flow_image_create(const struct trail *trail, struct symbols *symbols,
				      const struct flow_threads *threads, struct flow_image **out)
{
	struct flow_image *image = malloc(sizeof(*image));
	if (!image)
		return error_no_memory();
	*image = (struct flow_image){.trail = trail, .symbols = symbols, .loose.trail = trail};
	struct trail_error *err = add_threads(image, threads);
	if (err) {
		flow_image_destroy(image);
		return err;
	}
	loose_code_finish(&image->loose);
	image->program = find_program(image);
	if (image->program != SIZE_MAX)
		show(image, &image->placements[image->program]);
	for (size_t i = 0; i < image->count; i++)
		show(image, &image->placements[i]);
	*out = image;
	return NULL;
}

void flow_image_destroy(struct flow_image *image)
{
	if (!image)
		return;
	loose_code_release(&image->loose);
	free(image->unnamed.isas);
	free(image->placements);
	free(image->libraries);
	free(image);
}

static size_t read_file(const struct flow_image *image, uint64_t address, uint8_t *bytes,
			size_t size)
{
	for (size_t i = 0; i < image->count; i++) {
		const struct placement *placement = &image->placements[i];
		const struct shape_constant *constant =
			placement->is_shown ? module_shape_constant(&placement->shape,
								    address - placement->bias)
					    : NULL;
		if (constant) {
			uint64_t inside = address - placement->bias - constant->address;
			size = MIN(size, constant->size - inside);
			memcpy(bytes, constant->bytes + inside, size);
			return size;
		}
		uint64_t past = address - placement->bias - placement->shape.low;
		uint64_t pages = roundup(placement->shape.constants[0].size, VDSO_PAGE_SIZE);
		if (placement->is_shown && placement->is_vdso && past < pages) {
			size = MIN(size, pages - past);
			memset(bytes, 0, size);
			return size;
		}
	}
	return 0;
}

size_t flow_image_read(struct flow_image *image, const struct trail_block *running,
		       uint64_t address, uint8_t *bytes, size_t size)
{
	size_t done = 0;
	for (size_t more = 1; more && done < size; done += more) {
		uint64_t at = address + done;
		size_t wanted = size - done;
		if (running && at - running->address < running->size) {
			more = MIN(wanted, running->address + running->size - at);
			memcpy(bytes + done, running->bytes + (at - running->address), more);
			continue;
		}
		if (running && running->address > at)
			wanted = MIN(wanted, running->address - at);
		uint64_t clear = loose_code_distance(&image->loose, at);
		more = clear ? read_file(image, at, bytes + done, MIN(wanted, clear))
			     : loose_code_read_byte(&image->loose, at, bytes + done);
	}
	return done;
}

void flow_image_list_memory(const struct flow_image *image, struct rsp_buffer *out)
{
	for (size_t i = 0; i < image->count; i++) {
		const struct placement *placement = &image->placements[i];
		for (size_t j = 0; j < placement->shape.constant_count; j++) {
			const struct shape_constant *constant = &placement->shape.constants[j];
			loose_code_put_range(out, placement->bias + constant->address,
					     constant->size);
		}
	}
	loose_code_list(&image->loose, out);
}

void flow_image_put_functions(struct flow_image *image, struct json_writer *json)
{
	loose_code_put_functions(&image->loose, image->symbols, json);
	unnamed_functions_put(&image->unnamed, image->trail, image->symbols, json);
}

static const char *path_of(const struct flow_image *image, size_t placement)
{
	return trail_module_find(image->trail, image->placements[placement].module)->path;
}

const char *flow_image_program(const struct flow_image *image)
{
	return image->program == SIZE_MAX ? NULL : path_of(image, image->program);
}

static void put_word(const struct register_layout *layout, struct rsp_buffer *out, uint64_t word)
{
	size_t size = register_layout_address_size(layout);
	for (size_t i = 0; i < size; i++) {
		uint8_t byte = (uint8_t)(word >> 8 * (layout->is_big_endian ? size - 1 - i : i));
		rsp_put_bytes(out, &byte, 1);
	}
}

static void put_pair(const struct register_layout *layout, struct rsp_buffer *out, uint64_t type,
		     uint64_t value)
{
	put_word(layout, out, type);
	put_word(layout, out, value);
}

static bool is_loader(const char *path)
{
	const char *name = text_base_name(path);
	return strncmp(name, "ld", 2) == 0 && name[2] && strchr("-.6", name[2]);
}

void flow_image_auxv(const struct flow_image *image, const struct register_layout *layout,
		     struct rsp_buffer *out)
{
	if (image->program != SIZE_MAX) {
		const struct placement *program = &image->placements[image->program];
		bool is_wide = register_layout_address_size(layout) == 8;
		put_pair(layout, out, AT_ENTRY, program->bias + program->shape.entry);
		if (program->shape.headers &&
		    module_shape_constant(&program->shape, program->shape.headers)) {
			put_pair(layout, out, AT_PHDR, program->bias + program->shape.headers);
			put_pair(layout, out, AT_PHENT,
				 is_wide ? sizeof(Elf64_Phdr) : sizeof(Elf32_Phdr));
			put_pair(layout, out, AT_PHNUM, program->shape.header_count);
		}
	}
	uint64_t loader = register_layout_address_size(layout) == 8 ? NO_LOADER_64 : NO_LOADER_32;
	for (size_t i = 0; i < image->count; i++) {
		const struct placement *placement = &image->placements[i];
		if (placement->is_shown && is_loader(path_of(image, i)))
			loader = placement->bias;
		if (placement->is_shown && placement->is_vdso)
			put_pair(layout, out, AT_SYSINFO_EHDR,
				 placement->bias + placement->shape.low);
	}
	put_pair(layout, out, AT_BASE, loader);
	put_pair(layout, out, AT_NULL, 0);
}

struct trail_error *flow_image_libraries(struct flow_image *image,
					 const struct target_library **out, size_t *count)
{
	free(image->libraries);
	image->libraries = calloc(image->count + 1, sizeof(*image->libraries));
	if (!image->libraries)
		return error_no_memory();
	size_t listed = 0;
	for (size_t i = 0; i < image->count; i++) {
		const struct placement *placement = &image->placements[i];
		if (placement->is_shown && !placement->is_vdso && i != image->program)
			image->libraries[listed++] = (struct target_library){
				path_of(image, i), placement->bias + placement->shape.low,
				placement->bias, placement->bias + placement->shape.dynamic};
	}
	*out = image->libraries;
	*count = listed;
	return NULL;
}
