/* libipt's account of a model's trace. Its header and ours can't be in one file. */
#include <intel-pt.h>
#include <sys/param.h>

#include "pt_model.h"
#include "trail/testing.h"

static int read_memory(uint8_t *to, size_t size, const struct pt_asid *space, uint64_t address,
		       void *context)
{
	(void)space;
	const struct model_trace *trace = context;
	for (unsigned i = 0; i < MODEL_REGIONS; i++) {
		uint64_t offset = address - trace->regions[i].address;
		if (offset < MODEL_REGION_BYTES) {
			size = MIN(size, MODEL_REGION_BYTES - offset);
			memcpy(to, trace->regions[i].bytes + offset, size);
			return (int)size;
		}
	}
	return -pte_nomap;
}

/* A tick follows a branch that took a packet, if the time has changed. */
static int take_event(struct pt_insn_decoder *decoder, struct bytes_out *steps)
{
	struct pt_event event;
	int status = pt_insn_event(decoder, &event, sizeof(event));
	if (status >= 0 && event.type == ptev_tick) {
		REQUIRE(steps->size);
		struct oracle_step *end = (void *)(steps->data + steps->size);
		end[-1].tsc = event.tsc;
	}
	return status;
}

void oracle_decode(const struct model_trace *trace, struct bytes_out *steps)
{
	struct pt_config config;
	pt_config_init(&config);
	config.begin = trace->bytes.data;
	config.end = config.begin + trace->bytes.size;
	config.mtc_freq = MODEL_MTC_PERIOD;
	config.nom_freq = MODEL_NOMINAL_RATIO;
	config.cpuid_0x15_ebx = MODEL_TSC_NUMERATOR;
	config.cpuid_0x15_eax = MODEL_TSC_DENOMINATOR;
	config.flags.variant.insn.enable_tick_events = 1;
	struct pt_insn_decoder *decoder = pt_insn_alloc_decoder(&config);
	REQUIRE(decoder);
	pt_image_set_callback(pt_insn_get_image(decoder), read_memory, (void *)trace);

	int status = pt_insn_sync_forward(decoder);
	while (status >= 0) {
		struct pt_insn instruction;
		if (status & pts_event_pending)
			status = take_event(decoder, steps);
		else if ((status = pt_insn_next(decoder, &instruction, sizeof(instruction))) >= 0)
			put_bytes(steps, &(struct oracle_step){instruction.ip, 0},
				  sizeof(struct oracle_step));
	}
	if (status != -pte_eos)
		fail_msg("libipt: %s", pt_errstr(pt_errcode(status)));
	pt_insn_free_decoder(decoder);
}
