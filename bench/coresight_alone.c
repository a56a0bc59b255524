/* Decodes a trace of ETE with OpenCSD, and only counts its instructions, which it prints.
 *
 *   coresight_alone TRACE [ADDRESS FILE]...      the unit is set up as in bench/coresight.py */
#include <inttypes.h>
#include <opencsd/c_api/opencsd_c_api.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

static uint64_t instructions;

static void require(bool holds, const char *step)
{
	if (holds)
		return;
	fprintf(stderr, "coresight_alone: can't %s\n", step);
	exit(EXIT_FAILURE);
}

static ocsd_datapath_resp_t count(const void *context, const ocsd_trc_index_t index,
				  const uint8_t id, const ocsd_generic_trace_elem *element)
{
	(void)context;
	(void)index;
	(void)id;
	if (element->elem_type == OCSD_GEN_TRC_ELEM_INSTR_RANGE)
		instructions += element->num_instr_range;
	return OCSD_RESP_CONT;
}

static uint8_t *load(const char *path, uint32_t *size)
{
	FILE *file = fopen(path, "rbe");
	require(file && fseek(file, 0, SEEK_END) == 0, "open a file");
	*size = (uint32_t)ftell(file);
	uint8_t *bytes = malloc(*size);
	require(bytes && fseek(file, 0, SEEK_SET) == 0 && fread(bytes, 1, *size, file) == *size,
		"read a file");
	fclose(file);
	return bytes;
}

int main(int argc, char **argv)
{
	require(argc >= 2, "run without a trace");
	ocsd_ete_cfg unit = {0x8000aa1, 0x4100fff0, 0xc0001088,	    0, 0x47705a13, 1,
			     2,		ARCH_AA64,  profile_CortexA};
	unsigned char id = 0;
	uint32_t size = 0;
	dcd_tree_handle_t tree = ocsd_create_dcd_tree(OCSD_TRC_SRC_SINGLE, 0);
	require(tree &&
			!ocsd_dt_create_decoder(tree, OCSD_BUILTIN_DCD_ETE,
						OCSD_CREATE_FLG_FULL_DECODER, &unit, &id) &&
			!ocsd_dt_set_gen_elem_outfn(tree, count, NULL),
		"make a decoder");
	for (int i = 2; i + 1 < argc; i += 2) {
		const uint8_t *code = load(argv[i + 1], &size);
		require(!ocsd_dt_add_buffer_mem_acc(tree, strtoull(argv[i], NULL, 0),
						    OCSD_MEM_SPACE_ANY, code, size),
			"add code");
	}
	const uint8_t *trace = load(argv[1], &size);
	uint32_t taken = 0;
	ocsd_dt_process_data(tree, OCSD_OP_DATA, 0, size, trace, &taken);
	ocsd_dt_process_data(tree, OCSD_OP_EOT, 0, 0, NULL, NULL);
	require(taken == size, "decode it all");
	printf("%" PRIu64 "\n", instructions);
	return 0;
}
