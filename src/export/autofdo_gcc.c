/* The file that `gcc -fauto-profile` reads: version 2, in this machine's byte order. */
#include <endian.h>
#include <string.h>

#include "export/autofdo.h"

#define GCOV_MAGIC 0x67636461u
#define VERSION 2u
#define TAG_NAMES 0xaa000000u
#define TAG_FUNCTIONS 0xac000000u
#define TAG_MODULES 0xae000000u
#define INDIRECT_CALL_HISTOGRAM 3u

struct gcov_writer {
	struct sum *sum;
	FILE *out;
	struct ledger names;
};

static void put_word(const struct gcov_writer *writer, uint64_t value)
{
	uint32_t word = htole32((uint32_t)value);
	fwrite(&word, sizeof(word), 1, writer->out);
}

static void put_counter(const struct gcov_writer *writer, uint64_t value)
{
	put_word(writer, value);
	put_word(writer, value >> 32);
}

/* GCC skips the length. */
static void start_section(const struct gcov_writer *writer, uint32_t tag, size_t items)
{
	put_word(writer, tag);
	put_word(writer, 0);
	put_word(writer, items);
}

static void put_name(const struct gcov_writer *writer, const char *text)
{
	put_word(writer, strlen(text) + 1);
	fwrite(text, 1, strlen(text) + 1, writer->out);
}

static uint32_t name_number(struct gcov_writer *writer, const struct ledger_row *row)
{
	return ledger_number(&writer->names,
			     (struct ledger_key){.part[0].text = row->key.part[2].text});
}

static void put_instance(struct gcov_writer *writer, uint64_t number)
{
	struct ledger_span rows = ledger_find(&writer->sum->counts, NULL, number);
	const struct ledger_row *inlined = rows.first;
	size_t lines = 0;
	for (; inlined < rows.end && !inlined->key.part[2].number; inlined++)
		lines += !inlined->key.part[2].text;
	put_word(writer, name_number(writer, ledger_at(&writer->sum->things, number)));
	put_word(writer, lines);
	put_word(writer, (size_t)(rows.end - inlined));

	for (const struct ledger_row *row = rows.first; row < inlined; row++) {
		if (row->key.part[2].text) {
			put_word(writer, INDIRECT_CALL_HISTOGRAM);
			put_counter(writer, name_number(writer, row));
		} else {
			size_t targets = 0;
			while (row + 1 + targets < inlined && row[1 + targets].key.part[2].text)
				targets++;
			put_word(writer, row->key.part[1].number);
			put_word(writer, targets);
		}
		put_counter(writer, row->count);
	}
	for (; inlined < rows.end; inlined++) {
		put_word(writer, inlined->key.part[1].number);
		put_instance(writer, inlined->key.part[2].number);
	}
}

static struct trail_error *write_gcov(struct sum *sum, FILE *out)
{
	struct gcov_writer writer = {sum, .out = out};
	for (size_t i = 0; i < sum->things.count; i++)
		name_number(&writer, &sum->things.rows[i]);
	put_word(&writer, GCOV_MAGIC);
	put_word(&writer, VERSION);
	put_word(&writer, 0);

	start_section(&writer, TAG_NAMES, writer.names.count + 1);
	put_name(&writer, ""); /* number 0 names nothing */
	for (size_t i = 0; i < writer.names.count; i++)
		put_name(&writer, writer.names.rows[i].key.part[0].text);

	struct ledger_span functions = ledger_find(&sum->counts, NULL, 0);
	start_section(&writer, TAG_FUNCTIONS, (size_t)(functions.end - functions.first));
	for (const struct ledger_row *row = functions.first; row < functions.end; row++) {
		put_counter(&writer, ledger_at(&sum->things, row->key.part[2].number)->count);
		put_instance(&writer, row->key.part[2].number);
	}
	start_section(&writer, TAG_MODULES, 0);
	bool failed = writer.names.out_of_memory;
	ledger_release(&writer.names);
	return failed ? error_no_memory() : NULL;
}

static struct trail_error *add_trail(struct sum *sum, const struct export_job *job)
{
	return autofdo_add(sum, job, true);
}

const struct sum_format sum_autofdo_gcc = {add_trail, write_gcov, .lack = SUM_LACKS_LINES};
