#include "record/fuzzing.h"

#include <gelf.h>
#include <string.h>

#include "base/cleanup.h"
#include "engine/installation.h"
#include "record/launch.h"
#include "record/record.h"
#include "symbols/names.h"

#define CACHE_BYTES ((uint64_t)96 << 20)

/* Addresses are as linked, and 0 for none. */
struct function_search {
	const char *name;
	bool is_exact; /* only a symbol of that very name will do */
	uint64_t named;
	uint64_t meant; /* as C++ names are typed */
	bool is_ambiguous;
};

static void search_section(Elf *elf, Elf_Scn *section, struct function_search *search)
{
	GElf_Shdr header;
	GElf_Sym symbol;
	if (!gelf_getshdr(section, &header) ||
	    (header.sh_type != SHT_SYMTAB && header.sh_type != SHT_DYNSYM))
		return;
	Elf_Data *data = elf_getdata(section, NULL);
	for (int i = 0; data && !search->named && gelf_getsym(data, i, &symbol); i++) {
		const char *found = elf_strptr(elf, header.sh_link, symbol.st_name);
		if (GELF_ST_TYPE(symbol.st_info) != STT_FUNC || symbol.st_shndx == SHN_UNDEF ||
		    !found)
			continue;
		if (strcmp(found, search->name) == 0) {
			search->named = symbol.st_value;
		} else if (!search->is_exact && !symbol_is_fragment(found) &&
			   symbol_matches(found, search->name)) {
			search->is_ambiguous |= search->meant && search->meant != symbol.st_value;
			search->meant = symbol.st_value;
		}
	}
}

static void find_function(int file, struct function_search *search)
{
	elf_version(EV_CURRENT);
	Elf *elf = elf_begin(file, ELF_C_READ_MMAP, NULL);
	for (Elf_Scn *section = NULL; elf && (section = elf_nextscn(elf, section));)
		search_section(elf, section, search);
	elf_end(elf);
}

static struct trail_error *make_plan(const struct fuzzing_options *options,
				     const struct program *program, struct fuzz_plan *out)
{
	struct function_search search = {options->start ?: "main", .is_exact = !options->start};
	find_function(program->plan.program, &search);
	if (!search.named && search.is_ambiguous)
		return error_new(TRAIL_ERROR_ARGUMENT,
				 "%s has several functions called %s; name one as `nm` does",
				 program->path, options->start);
	const char *map = getenv("__AFL_SHM_ID");
	*out = (struct fuzz_plan){
		.is_on = true,
		.covers_libraries = options->covers_libraries,
		.map = map ? (int32_t)strtol(map, NULL, 10) : -1,
		.start = search.named ?: search.meant,
	};
	return out->start || !options->start
		       ? NULL
		       : error_new(TRAIL_ERROR_ARGUMENT,
				   "%s has no function called %s; `nm` lists those that it has",
				   program->path, options->start);
}

static struct trail_error *become(const struct fuzzing_options *options,
				  const struct program *program)
{
	AUTO_FREE struct channel *header = calloc(1, sizeof(*header));
	if (!header)
		return error_no_memory();
	struct settings *settings = &header->settings;
	header->version = PROTOCOL_VERSION;
	header->dismissed = 1;
	settings->cache_bytes = CACHE_BYTES;
	settings->logs_nothing = true;
	processor_describe(&settings->processor);
	struct trail_error *err = installation_find(settings);
	err = err ? err : make_plan(options, program, &settings->fuzzing);
	return err ? err : program_become(program, header);
}

struct trail_error *fuzzing_become(const struct fuzzing_options *options, int *status)
{
	AUTO_FREE struct program *program = calloc(1, sizeof(*program));
	*status = RECORD_STATUS_FAILED;
	if (!program)
		return error_no_memory();
	struct trail_error *err = installation_require_engine();
	err = err ? err : program_find(options->command, program, status);
	if (err)
		return err;
	err = become(options, program);
	program_release(program);
	return err;
}
