#include "record/fuzzing.h"

#include <gelf.h>
#include <string.h>

#include "base/cleanup.h"
#include "engine/installation.h"
#include "record/launch.h"
#include "record/record.h"

#define CACHE_BYTES ((uint64_t)96 << 20)

static uint64_t find_in_section(Elf *elf, Elf_Scn *section, const char *name)
{
	GElf_Shdr header;
	GElf_Sym symbol;
	if (!gelf_getshdr(section, &header) ||
	    (header.sh_type != SHT_SYMTAB && header.sh_type != SHT_DYNSYM))
		return 0;
	Elf_Data *data = elf_getdata(section, NULL);
	for (int i = 0; data && gelf_getsym(data, i, &symbol); i++) {
		const char *found = elf_strptr(elf, header.sh_link, symbol.st_name);
		if (GELF_ST_TYPE(symbol.st_info) == STT_FUNC && symbol.st_shndx != SHN_UNDEF &&
		    found && strcmp(found, name) == 0)
			return symbol.st_value;
	}
	return 0;
}

/* Its address as linked, or 0. */
static uint64_t find_function(int file, const char *name)
{
	uint64_t address = 0;
	elf_version(EV_CURRENT);
	Elf *elf = elf_begin(file, ELF_C_READ_MMAP, NULL);
	for (Elf_Scn *section = NULL; elf && !address && (section = elf_nextscn(elf, section));)
		address = find_in_section(elf, section, name);
	elf_end(elf);
	return address;
}

static struct trail_error *make_plan(const struct fuzzing_options *options,
				     const struct program *program, struct fuzz_plan *out)
{
	const char *map = getenv("__AFL_SHM_ID");
	*out = (struct fuzz_plan){
		.is_on = true,
		.covers_libraries = options->covers_libraries,
		.map = map ? (int32_t)strtol(map, NULL, 10) : -1,
		.start = find_function(program->plan.program,
				       options->start ? options->start : "main"),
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
