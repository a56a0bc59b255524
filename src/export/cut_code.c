#include "export/cut_code.h"

#include "base/cleanup.h"
#include "trail/code_codec.h"
#include "trail/search.h"
#include "trail/sink.h"

struct cut_code {
	struct export_job *job;
	const struct trail *trail;
	struct trail_writer *writer;
	struct entry_range pages; /* every CODE chunk */
	uint8_t **needed;	  /* for each of those, a bit for each block; or NULL */
	bool *written;		  /* for each chunk in the catalog */
	uint32_t added;
};

struct trail_error *cut_copy_chunk(const struct trail *trail, const struct chunk *chunk,
				   struct trail_writer *writer)
{
	AUTO_FREE uint8_t *payload = NULL;
	struct trail_error *err = chunk_load(trail, chunk, &payload);
	if (err)
		return err;
	AUTO_SEALED struct sealed_chunk sealed = {.chunk = *chunk};
	sealed.chunk.flags &= (uint16_t)~CHUNK_ZSTD;
	struct bytes_out raw = {.data = payload, .size = chunk->raw_size};
	err = chunk->flags & CHUNK_ZSTD ? seal_compressed(&sealed, &raw)
					: seal_as_is(&sealed, payload, chunk->raw_size);
	return err ? err : writer_add_sealed(writer, &sealed);
}

struct trail_error *cut_copy_optional(struct export_job *job, const struct chunk *chunk,
				      struct trail_writer *writer)
{
	struct trail_error *err = cut_copy_chunk(job->trail, chunk, writer);
	if (!err || trail_error_code(err) != TRAIL_ERROR_CORRUPT)
		return err;
	job->damage(job->context, err);
	return NULL;
}

struct trail_error *cut_code_create(struct export_job *job, struct trail_writer *writer,
				    struct cut_code **out)
{
	const struct trail *trail = job->trail;
	struct cut_code *code = malloc(sizeof(*code));
	if (!code)
		return error_no_memory();
	struct entry_range pages = catalog_of_type(trail, CHUNK_CODE);
	*code = (struct cut_code){
		.job = job,
		.trail = trail,
		.writer = writer,
		.pages = pages,
		.needed = calloc(pages.count + 1, sizeof(uint8_t *)),
		.written = calloc(trail->catalog.size / sizeof(struct entry) + 1, sizeof(bool)),
	};
	if (!code->needed || !code->written) {
		cut_code_destroy(code);
		return error_no_memory();
	}
	*out = code;
	return NULL;
}

void cut_code_destroy(struct cut_code *code)
{
	if (!code)
		return;
	for (size_t i = 0; code->needed && i < code->pages.count; i++)
		free(code->needed[i]);
	free(code->needed);
	free(code->written);
	free(code);
}

static const struct entry *declaration(const struct cut_code *code, enum chunk_type type,
				       uint32_t owner)
{
	return catalog_find(code->trail, type, owner).entries;
}

static bool *written_flag(const struct cut_code *code, const struct entry *entry)
{
	return &code->written[entry - (const struct entry *)(void *)code->trail->catalog.data];
}

static struct trail_error *mark(struct cut_code *code, const struct entry *page, uint64_t at)
{
	uint8_t **bits = &code->needed[page - code->pages.entries];
	if (!*bits && !(*bits = calloc(page->chunk.count / 8 + 1, 1)))
		return error_no_memory();
	(*bits)[at / 8] |= (uint8_t)(1u << at % 8);
	return NULL;
}

struct trail_error *cut_code_need(struct cut_code *code, uint32_t space, uint32_t number)
{
	for (const struct entry *declared;
	     (declared = declaration(code, CHUNK_SPACE, space)) && number < declared->chunk.count;)
		space = declared->chunk.link;
	struct entry_range own = catalog_find(code->trail, CHUNK_CODE, space);
	const struct entry *page =
		&own.entries[COUNT_LEADING(own.count, own.entries[i].chunk.first <= number) - 1];

	return mark(code, page, number - page->chunk.first);
}

/* The blocks borrow from the payload. The caller frees both, whatever the result. */
static struct trail_error *load_page(const struct trail *trail, const struct chunk *page,
				     uint8_t **payload, struct trail_block **blocks)
{
	*blocks = calloc(page->count, sizeof(**blocks));
	if (!*blocks)
		return error_no_memory();
	struct trail_error *err = chunk_load(trail, page, payload);
	if (err)
		return err;
	struct bytes_in in = {*payload, page->raw_size, false};
	blocks_decode(&in, *blocks, page->count);
	return in.failed ? chunk_damaged(trail, page, "its blocks don't decode") : NULL;
}

static struct trail_error *mark_at_address(struct cut_code *code, const struct entry *page,
					   uint64_t address)
{
	AUTO_FREE uint8_t *payload = NULL;
	AUTO_FREE struct trail_block *blocks = NULL;
	struct trail_error *err = load_page(code->trail, &page->chunk, &payload, &blocks);
	if (err && trail_error_code(err) == TRAIL_ERROR_CORRUPT) {
		/* If the flow needs this page, that was reported. */
		trail_error_destroy(err);
		return NULL;
	}
	for (size_t i = 0; i < page->chunk.count && !err; i++)
		if (blocks[i].count && address - blocks[i].address < blocks[i].size)
			err = mark(code, page, i);
	return err;
}

struct trail_error *cut_code_need_address(struct cut_code *code, uint32_t space, uint64_t address)
{
	struct trail_error *err = NULL;
	while (space && !err) {
		struct entry_range own = catalog_find(code->trail, CHUNK_CODE, space);
		for (size_t i = 0; i < own.count && !err; i++)
			err = mark_at_address(code, &own.entries[i], address);
		const struct entry *declared = declaration(code, CHUNK_SPACE, space);
		space = declared ? declared->chunk.link : 0;
	}
	return err;
}

struct trail_error *cut_code_write_module(struct cut_code *code, uint32_t module)
{
	const struct entry *entry = declaration(code, CHUNK_MODULE, module);
	if (!entry || *written_flag(code, entry) || !trail_module_find(code->trail, module))
		return NULL;
	*written_flag(code, entry) = true;
	struct trail_error *err = cut_copy_chunk(code->trail, &entry->chunk, code->writer);
	struct entry_range names = catalog_find(code->trail, CHUNK_NAMES, module);
	for (size_t i = 0; i < names.count && !err; i++)
		err = cut_copy_optional(code->job, &names.entries[i].chunk, code->writer);
	struct entry_range files = catalog_find(code->trail, CHUNK_ATTACHMENT, module);
	for (size_t i = 0; i < files.count && !err; i++)
		err = cut_copy_optional(code->job, &files.entries[i].chunk, code->writer);
	return err;
}

struct trail_error *cut_code_write_space(struct cut_code *code, uint32_t space)
{
	AUTO_BYTES struct bytes_out chain = {0};
	for (const struct entry *entry;
	     (entry = declaration(code, CHUNK_SPACE, space)) && !*written_flag(code, entry);
	     space = entry->chunk.link) {
		*written_flag(code, entry) = true;
		struct chunk chunk = {.type = CHUNK_SPACE,
				      .owner = space,
				      .link = entry->chunk.link,
				      .count = entry->chunk.count};
		put_bytes(&chain, &chunk, sizeof(chunk));
	}
	struct trail_error *err = chain.failed ? error_no_memory() : NULL;
	const struct chunk *chunks = (const void *)chain.data;
	for (size_t i = chain.size / sizeof(*chunks); !err && i-- > 0;)
		err = writer_add_sealed(
			code->writer,
			&(struct sealed_chunk){.chunk = chunks[i],
					       .checksum = payload_checksum(NULL, 0)});
	return err;
}

static struct trail_error *write_blocks(struct cut_code *code, uint32_t space, uint64_t first,
					const struct trail_block *blocks, size_t count)
{
	struct trail_error *err = cut_code_write_space(code, space);
	for (size_t i = 0; i < count && !err; i++)
		if (blocks[i].count)
			err = cut_code_write_module(code, blocks[i].module);
	if (err)
		return err;

	AUTO_BYTES struct bytes_out raw = {0};
	blocks_encode(&raw, blocks, count);
	AUTO_SEALED struct sealed_chunk sealed = {
		.chunk = {.type = CHUNK_CODE, .owner = space, .first = first, .count = count}};
	err = seal_compressed(&sealed, &raw);
	return err ? err : writer_add_sealed(code->writer, &sealed);
}

static struct trail_error *write_page(struct cut_code *code, const struct chunk *page,
				      const uint8_t *needed)
{
	AUTO_FREE uint8_t *payload = NULL;
	AUTO_FREE struct trail_block *blocks = NULL;
	struct trail_error *err = load_page(code->trail, page, &payload, &blocks);
	if (err)
		return err;
	for (size_t i = 0; i < page->count; i++)
		if (!(needed[i / 8] >> i % 8 & 1))
			blocks[i].count = 0;
	return write_blocks(code, page->owner, page->first, blocks, page->count);
}

struct trail_error *cut_code_write(struct cut_code *code)
{
	struct trail_error *err = NULL;
	for (size_t i = 0; i < code->pages.count && !err; i++)
		if (code->needed[i])
			err = write_page(code, &code->pages.entries[i].chunk, code->needed[i]);
	return err;
}

struct trail_error *cut_code_add_block(struct cut_code *code, uint32_t space,
				       const struct trail_block *block, uint32_t *number)
{
	const struct entry *declared = declaration(code, CHUNK_SPACE, space);
	struct entry_range own = catalog_find(code->trail, CHUNK_CODE, space);
	uint64_t unused = declared ? declared->chunk.count : 0;
	if (own.count) {
		const struct chunk *last = &own.entries[own.count - 1].chunk;
		unused = last->first + last->count > unused ? last->first + last->count : unused;
	}
	unused += code->added++;
	if (unused >= UINT32_MAX)
		return error_new(TRAIL_ERROR_UNSUPPORTED,
				 "%s has no block number to spare; cut where a block starts",
				 code->trail->info.path);
	*number = (uint32_t)unused;
	return write_blocks(code, space, unused, block, 1);
}
