#include "hardware/coresight_library.h"

#include <dlfcn.h>
#include <pthread.h>

#define LIBRARY "libopencsd_c_api.so.1"

#define FUNCTIONS(each) \
	each(ocsd_create_dcd_tree) each(ocsd_destroy_dcd_tree) each(ocsd_dt_create_decoder) \
		each(ocsd_dt_set_gen_elem_outfn) each(ocsd_dt_add_callback_mem_acc) \
			each(ocsd_dt_process_data)

#define DECLARE(name) __typeof__(name) *(name);
#define LOOK_UP(name) &&(library.name = (__typeof__(name) *)dlsym(handle, #name))

static struct {
	bool is_loaded;
	FUNCTIONS(DECLARE)
} library;

static void load(void)
{
	void *handle = dlopen(LIBRARY, RTLD_NOW | RTLD_LOCAL);
	library.is_loaded = handle FUNCTIONS(LOOK_UP);
}

struct trail_error *coresight_library_load(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pthread_once(&once, load);
	if (!library.is_loaded)
		return error_new(TRAIL_ERROR_UNSUPPORTED, "CoreSight needs OpenCSD's " LIBRARY
							  "; on Debian: apt install libopencsd1");
	return NULL;
}

union configuration {
	ocsd_etmv3_cfg etm3;
	ocsd_ptm_cfg ptm;
	ocsd_etmv4_cfg etm4;
	ocsd_ete_cfg ete;
};

/* Gives the decoder's name. */
static const char *configure(const struct coresight_unit *unit, union configuration *out)
{
	static const ocsd_arch_version_t architectures[] = {ARCH_V7, ARCH_V8, ARCH_V8r3, ARCH_AA64};
	ocsd_arch_version_t version = architectures[unit->architecture];
	ocsd_core_profile_t profile = unit->profile == 'M'   ? profile_CortexM
				      : unit->profile == 'R' ? profile_CortexR
							     : profile_CortexA;
	const uint32_t *ids = unit->ids;
	/* A tree with one source takes any id. */
	const uint32_t id = 0x10;
	switch (unit->protocol) {
	case CORESIGHT_ETM3:
		out->etm3 = (ocsd_etmv3_cfg){ids[0], unit->control, unit->features,
					     id,     version,	    profile};
		return OCSD_BUILTIN_DCD_ETMV3;
	case CORESIGHT_PTM:
		out->ptm =
			(ocsd_ptm_cfg){ids[0], unit->control, unit->features, id, version, profile};
		return OCSD_BUILTIN_DCD_PTM;
	case CORESIGHT_ETM4:
		out->etm4 = (ocsd_etmv4_cfg){ids[0],  ids[1],  ids[2],	ids[8],	 ids[9],
					     ids[10], ids[11], ids[12], ids[13], unit->control,
					     id,      version, profile};
		return OCSD_BUILTIN_DCD_ETMV4I;
	default:
		out->ete = (ocsd_ete_cfg){ids[0],	 ids[1], ids[2],  ids[8], unit->features,
					  unit->control, id,	 version, profile};
		return OCSD_BUILTIN_DCD_ETE;
	}
}

struct trail_error *coresight_tree_create(const struct coresight_unit *unit, FnTraceElemIn take,
					  Fn_MemAcc_CB read, void *context,
					  struct coresight_tree *out)
{
	struct trail_error *missing = coresight_library_load();
	if (missing)
		return missing;

	struct coresight_tree tree = {library.ocsd_create_dcd_tree(OCSD_TRC_SRC_SINGLE, 0),
				      library.ocsd_dt_process_data};
	if (!tree.handle)
		return error_no_memory();
	union configuration configuration;
	unsigned char id = 0;
	const char *name = configure(unit, &configuration);
	if (library.ocsd_dt_create_decoder(tree.handle, name, OCSD_CREATE_FLG_FULL_DECODER,
					   &configuration, &id) != OCSD_OK ||
	    library.ocsd_dt_set_gen_elem_outfn(tree.handle, take, context) != OCSD_OK ||
	    library.ocsd_dt_add_callback_mem_acc(tree.handle, 0, UINT64_MAX, OCSD_MEM_SPACE_ANY,
						 read, context) != OCSD_OK) {
		coresight_tree_destroy(&tree);
		return error_new(
			TRAIL_ERROR_UNSUPPORTED,
			"OpenCSD can't decode %s as the unit with trace id 0x%x was set up; "
			"it takes no data trace",
			name, unit->trace_id);
	}
	*out = tree;
	return NULL;
}

void coresight_tree_destroy(struct coresight_tree *tree)
{
	if (tree->handle)
		library.ocsd_destroy_dcd_tree(tree->handle);
	tree->handle = NULL;
}
