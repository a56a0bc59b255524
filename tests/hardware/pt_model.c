#include "pt_model.h"

#include <intel-pt.h>

#include "trail/testing.h"

#define SLOTS_MAX 2048
#define STACK_MAX 256
#define DEFERRED_MAX 8
#define TRACE_BYTES_PER_INSTRUCTION 16
#define PSB_PERIOD 700
#define REGION_32 2

enum operation {
	PLAIN,
	BRANCH,
	JUMP,
	CALL,
	CALL_NEXT,
	RETURN,
	INDIRECT_JUMP,
	INDIRECT_CALL,
	FAR_JUMP,
	SYSCALL,
	PTWRITE,
	WRITE_CR3,
};

/* The last `displacement` bytes of each are filled in. */
static const struct encoding {
	uint8_t operation, weight, length, displacement;
	const char *bytes;
} encodings[] = {
	{PLAIN, 20, 1, 0, "\x90"},
	{PLAIN, 10, 2, 0, "\x31\xc0"},
	{PLAIN, 10, 5, 0, "\xb8\xe8\xc3\x0f\x05"},
	{PLAIN, 2, 2, 0, "\xf3\xa4"},
	{PLAIN, 2, 4, 0, "\xc5\xf9\x74\xc1"},
	{PLAIN, 1, 3, 0, "\x0f\x01\xd5"},
	{PLAIN, 1, 2, 0, "\xff\xc0"},
	{BRANCH, 10, 6, 4, "\x0f\x85"},
	{BRANCH, 8, 2, 1, "\x74"},
	{BRANCH, 1, 2, 1, "\xe2"},
	{BRANCH, 1, 3, 1, "\x3e\x7c"},
	{JUMP, 2, 5, 4, "\xe9"},
	{JUMP, 2, 2, 1, "\xeb"},
	{CALL, 6, 5, 4, "\xe8"},
	{CALL_NEXT, 1, 5, 0, "\xe8\0\0\0\0"},
	{RETURN, 5, 1, 0, "\xc3"},
	{RETURN, 2, 2, 0, "\xf3\xc3"},
	{INDIRECT_JUMP, 2, 3, 0, "\x3e\xff\xe0"},
	{INDIRECT_CALL, 2, 2, 0, "\xff\xd0"},
	{FAR_JUMP, 1, 2, 0, "\xff\x28"},
	{SYSCALL, 1, 2, 0, "\xcd\x80"},
	{PTWRITE, 1, 4, 0, "\xf3\x0f\xae\xe0"},
	{WRITE_CR3, 1, 3, 0, "\x0f\x22\xd8"},
};

struct slot {
	const struct encoding *encoding;
	unsigned offset;
	unsigned target; /* a slot */
};

struct place {
	unsigned region;
	unsigned slot;
};

struct model {
	struct model_trace *trace;
	uint64_t seed;
	unsigned features;
	struct slot slots[MODEL_REGIONS][SLOTS_MAX];
	struct place place;
	struct place stack[STACK_MAX];
	unsigned depth;
	unsigned compressible; /* of the latest calls */

	struct pt_encoder *encoder;
	uint64_t last_psb;
	uint64_t last_address;
	uint64_t bits;
	uint8_t bit_count;
	uint64_t deferred[DEFERRED_MAX];
	unsigned deferred_count;
	uint64_t tsc;
	uint64_t cycles; /* that no CYC has given */
	uint64_t crystal;
};

static unsigned below(struct model *model, size_t bound)
{
	return random_below(&model->seed, bound);
}

static const struct encoding *choose_encoding(struct model *model)
{
	for (;;) {
		const struct encoding *encoding = &encodings[below(model, ARRAY_LENGTH(encodings))];
		if (below(model, 20) < encoding->weight)
			return encoding;
	}
}

/* Only conditional branches go back, so that no loop runs without a packet. */
static void write_program(struct model *model, unsigned region)
{
	static const struct encoding last = {INDIRECT_JUMP, 0, 2, 0, "\xff\xe0"};
	struct slot *slots = model->slots[region];
	for (unsigned i = 0, offset = 0; i < SLOTS_MAX; offset += slots[i++].encoding->length) {
		/* One stretch is longer than any block. */
		const struct encoding *encoding =
			i - 100 < 300 ? encodings : choose_encoding(model);
		/* libipt would bind a later TIP.PGD to the write as well as its PIP. */
		while (i && slots[i - 1].encoding->operation == WRITE_CR3 &&
		       encoding->operation != BRANCH)
			encoding = choose_encoding(model);
		slots[i] = (struct slot){i + 2 >= SLOTS_MAX ? &last : encoding, offset, 0};
	}
	for (unsigned i = 0; i < SLOTS_MAX; i++) {
		const struct encoding *encoding = slots[i].encoding;
		unsigned distance = 2 + below(model, encoding->displacement == 1 ? 15 : 200);
		bool goes_back = encoding->operation == BRANCH && i >= distance && below(model, 2);
		slots[i].target = goes_back ? i - distance : i + distance;
		if (slots[i].target >= SLOTS_MAX)
			slots[i].target = SLOTS_MAX - 1;
		uint8_t *bytes = model->trace->regions[region].bytes + slots[i].offset;
		size_t fixed = (size_t)(encoding->length - encoding->displacement);
		memcpy(bytes, encoding->bytes, fixed);
		store_le(bytes + fixed,
			 slots[slots[i].target].offset - slots[i].offset - encoding->length,
			 encoding->displacement);
	}
}

static uint64_t address_of(const struct model *model, struct place place)
{
	return model->trace->regions[place.region].address +
	       model->slots[place.region][place.slot].offset;
}

static void put(struct model *model, struct pt_packet packet)
{
	REQUIRE(pt_enc_next(model->encoder, &packet) >= 0);
}

#define PUT(model, kind, ...) put(model, (struct pt_packet){.type = (kind), __VA_ARGS__})

static void put_cycles(struct model *model)
{
	if ((model->features & MODEL_CYC) && model->cycles)
		PUT(model, ppt_cyc, .payload.cyc.value = model->cycles);
	model->cycles = 0;
}

static void put_address(struct model *model, enum pt_packet_type type, uint64_t address)
{
	uint64_t differing = address ^ model->last_address;
	enum pt_ip_compression form = below(model, 2) ? pt_ipc_sext_48 : pt_ipc_full;
	if (below(model, 8) && !(differing >> 48))
		form = differing >> 32	 ? pt_ipc_update_48
		       : differing >> 16 ? pt_ipc_update_32
					 : pt_ipc_update_16;
	PUT(model, type, .payload.ip = {form, address});
	model->last_address = address;
}

static void flush(struct model *model)
{
	if (model->bit_count) {
		if (below(model, 2))
			put_cycles(model);
		PUT(model, model->bit_count > 6 ? ppt_tnt_64 : ppt_tnt_8,
		    .payload.tnt = {model->bit_count, model->bits});
	}
	for (unsigned i = 0; i < model->deferred_count; i++)
		put_address(model, ppt_tip, model->deferred[i]);
	model->bits = model->deferred_count = model->bit_count = 0;
	while (!below(model, 10))
		PUT(model, ppt_pad);
}

static void put_bit(struct model *model, bool taken)
{
	model->bits = model->bits << 1 | taken;
	if (++model->bit_count == (model->features & MODEL_LONG_TNTS ? 47 : 6))
		flush(model);
}

static void put_flow(struct model *model, enum pt_packet_type type)
{
	flush(model);
	put_cycles(model);
	put_address(model, type, address_of(model, model->place));
}

static void put_mode(struct model *model)
{
	bool is_32 = model->place.region == REGION_32;
	PUT(model, ppt_mode, .payload.mode = {pt_mol_exec, .bits.exec = {!is_32, is_32}});
}

static void put_psb(struct model *model)
{
	flush(model);
	REQUIRE(pt_enc_get_offset(model->encoder, &model->last_psb) >= 0);
	PUT(model, ppt_psb);
	model->last_address = model->compressible = 0;
	put_cycles(model);
	PUT(model, ppt_tsc, .payload.tsc.tsc = model->tsc);
	uint64_t at_edge = model->crystal * MODEL_TSC_NUMERATOR / MODEL_TSC_DENOMINATOR;
	if (model->features & MODEL_MTC)
		PUT(model, ppt_tma,
		    .payload.tma = {(uint16_t)model->crystal, (uint16_t)(model->tsc - at_edge)});
	PUT(model, ppt_cbr, .payload.cbr.ratio = 30);
	put_mode(model);
	put_address(model, ppt_fup, address_of(model, model->place));
	PUT(model, ppt_psbend);
}

static void pass_cycles(struct model *model, unsigned cycles)
{
	model->cycles += cycles;
	model->tsc += cycles * MODEL_NOMINAL_RATIO / 30;
	while ((model->crystal + 1) * MODEL_TSC_NUMERATOR / MODEL_TSC_DENOMINATOR <= model->tsc) {
		if (++model->crystal % (1u << MODEL_MTC_PERIOD) || !(model->features & MODEL_MTC))
			continue;
		if (below(model, 4))
			put_cycles(model);
		PUT(model, ppt_mtc,
		    .payload.mtc.ctc = (uint8_t)(model->crystal >> MODEL_MTC_PERIOD));
	}
}

static void pass_time(struct model *model)
{
	for (unsigned stall = below(model, 300) ? 0 : below(model, 900); stall > 0; stall--)
		pass_cycles(model, 10);
	pass_cycles(model, below(model, 8));
}

/* Only a far transfer goes between 32-bit and 64-bit code. */
static struct place anywhere(struct model *model, bool is_far)
{
	unsigned region = model->place.region;
	if (is_far || (region != REGION_32 && !below(model, 8)))
		region = below(model, is_far ? MODEL_REGIONS : REGION_32);
	return (struct place){region, below(model, below(model, 4) ? 16 : SLOTS_MAX / 64) * 64};
}

static void go_far(struct model *model, enum pt_packet_type type)
{
	flush(model);
	model->place = anywhere(model, true);
	model->depth = model->compressible = 0;
	put_mode(model);
	put_flow(model, type);
}

static void go_indirectly(struct model *model)
{
	model->place = anywhere(model, false);
	if ((model->features & MODEL_DEFERS_TIPS) && model->bit_count &&
	    model->deferred_count < DEFERRED_MAX)
		model->deferred[model->deferred_count++] = address_of(model, model->place);
	else
		put_flow(model, ppt_tip);
}

static void push(struct model *model)
{
	if (model->depth == STACK_MAX)
		model->depth = model->compressible = 0;
	model->stack[model->depth++] = model->place;
	model->compressible += model->compressible < 64;
}

static void go_back(struct model *model)
{
	bool matches = model->depth && below(model, 50);
	model->place = matches ? model->stack[--model->depth] : anywhere(model, false);
	if (matches && model->compressible && (model->features & MODEL_COMPRESSES_RETURNS)) {
		model->compressible--;
		put_bit(model, true);
	} else {
		model->compressible = 0;
		put_flow(model, ppt_tip);
	}
}

static void turn_off_and_on(struct model *model)
{
	flush(model);
	put_cycles(model);
	PUT(model, ppt_tip_pgd, .payload.ip.ipc = pt_ipc_suppressed);
	model->compressible = 0;
	pass_time(model);
	put_flow(model, ppt_tip_pge);
}

static void write_to_trace(struct model *model, struct place instruction)
{
	bool has_fup = below(model, 2);
	flush(model);
	PUT(model, ppt_ptw, .payload.ptw = {0x1234, below(model, 2) & 1, has_fup});
	if (has_fup)
		put_address(model, ppt_fup, address_of(model, instruction));
	model->trace->marks++;
}

static void execute(struct model *model)
{
	struct place place = model->place;
	const struct slot *slot = &model->slots[place.region][place.slot];
	put_bytes(&model->trace->addresses, &(uint64_t){address_of(model, place)},
		  sizeof(uint64_t));
	model->place.slot++;
	enum operation operation = slot->encoding->operation;
	bool goes_next = slot->target == model->place.slot;
	bool taken = operation != BRANCH || below(model, 5) < 2;
	if ((operation == CALL && !goes_next) || operation == INDIRECT_CALL)
		push(model);
	if (operation == BRANCH)
		put_bit(model, taken);
	if (operation >= BRANCH && operation <= CALL && taken)
		model->place.slot = slot->target;
	else if (operation == RETURN)
		go_back(model);
	else if (operation == INDIRECT_JUMP || operation == INDIRECT_CALL)
		go_indirectly(model);
	else if (operation == FAR_JUMP)
		go_far(model, ppt_tip);
	else if (operation == SYSCALL)
		turn_off_and_on(model);
	else if (operation == PTWRITE)
		write_to_trace(model, place);
	if (operation == WRITE_CR3) {
		flush(model);
		PUT(model, ppt_pip, .payload.pip.cr3 = 0x1000);
	}
}

static void put_transaction(struct model *model, bool is_in, bool aborts)
{
	flush(model);
	PUT(model, ppt_mode, .payload.mode = {pt_mol_tsx, .bits.tsx = {is_in, aborts}});
	put_address(model, ppt_fup, address_of(model, model->place));
}

static void sleep_a_while(struct model *model)
{
	flush(model);
	PUT(model, ppt_mwait, .payload.mwait.hints = 0x20);
	PUT(model, ppt_pwre, .payload.pwre.state = 2);
	PUT(model, ppt_exstop, .payload.exstop.ip = 1);
	put_address(model, ppt_fup, address_of(model, model->place));
	PUT(model, ppt_mnt, .payload.mnt.payload = 0x8202820282028202);
	PUT(model, ppt_pwrx, .payload.pwrx.interrupt = 1);
	model->trace->marks += 4;
}

static void interrupt(struct model *model)
{
	unsigned kind = below(model, 5);
	if (kind == 0) {
		put_transaction(model, below(model, 2), false);
		model->trace->marks++;
	} else if (kind == 1) {
		sleep_a_while(model);
	} else if (kind == 2) {
		put_flow(model, ppt_fup);
		turn_off_and_on(model);
	} else {
		if (kind == 3)
			put_flow(model, ppt_fup);
		else
			put_transaction(model, false, true);
		go_far(model, ppt_tip);
		model->trace->exceptions++;
	}
}

/* It comes just after a TIP, so that the trace proves all that ran before it. */
static void overflow(struct model *model)
{
	PUT(model, ppt_ovf);
	model->trace->overflows++;
	model->place.slot = below(model, SLOTS_MAX);
	model->depth = model->compressible = 0;
	model->cycles = 0;
	model->last_address = ~address_of(model, model->place);
	put_address(model, below(model, 2) ? ppt_fup : ppt_tip_pge, ~model->last_address);
}

static void run(struct model *model, size_t instructions)
{
	put_psb(model);
	for (size_t i = 0; i < instructions; i++) {
		struct place place = model->place;
		pass_time(model);
		execute(model);
		uint64_t offset = 0;
		REQUIRE(pt_enc_get_offset(model->encoder, &offset) >= 0);
		if (model->slots[place.region][place.slot].encoding->operation == FAR_JUMP &&
		    (model->features & MODEL_OVERFLOWS) && !below(model, 8))
			overflow(model);
		else if (offset - model->last_psb > PSB_PERIOD)
			put_psb(model);
		else if ((model->features & MODEL_INTERRUPTS) && !below(model, 300))
			interrupt(model);
	}
	put_flow(model, ppt_fup);
	PUT(model, ppt_tip_pgd, .payload.ip.ipc = pt_ipc_suppressed);
}

struct model_trace *model_run(uint64_t seed, unsigned features, size_t instructions)
{
	static const uint64_t addresses[MODEL_REGIONS] = {0x7f12345fe000, 0xffffffff81000000,
							  0x0804f000};
	struct model *model = calloc(1, sizeof(*model));
	struct model_trace *trace = calloc(1, sizeof(*trace));
	REQUIRE(model && trace);
	model->trace = trace;
	model->seed = seed;
	model->features = features;
	model->crystal = 1000000 + below(model, 1000000);
	model->tsc = model->crystal * MODEL_TSC_NUMERATOR / MODEL_TSC_DENOMINATOR;
	for (unsigned i = 0; i < MODEL_REGIONS; i++) {
		trace->regions[i].address = addresses[i];
		write_program(model, i);
	}

	size_t room = 1000 + instructions * TRACE_BYTES_PER_INSTRUCTION;
	struct pt_config config;
	pt_config_init(&config);
	config.begin = bytes_room(&trace->bytes, room);
	REQUIRE(config.begin);
	config.end = config.begin + room;
	REQUIRE((model->encoder = pt_alloc_encoder(&config)));
	run(model, instructions);
	uint64_t size = 0;
	REQUIRE(pt_enc_get_offset(model->encoder, &size) >= 0);
	trace->bytes.size = size;
	pt_free_encoder(model->encoder);
	free(model);
	return trace;
}

void model_destroy(struct model_trace *trace)
{
	bytes_release(&trace->bytes);
	bytes_release(&trace->addresses);
	free(trace);
}
