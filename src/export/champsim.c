/* ChampSim tells a branch's kind by the registers that it reads and writes, so branches get the
 * pattern for their kind in place of their own. */
#include <endian.h>

#include "base/array.h"
#include "export/data_traces.h"
#include "isa/classify.h"
#include "isa/operand_registers.h"

enum {
	STACK_POINTER = 6,
	FLAGS = 25,
	INSTRUCTION_POINTER = 26,
	FIRST_OTHER = 32,
};

struct record {
	uint64_t address;
	uint8_t is_branch;
	uint8_t is_taken;
	uint8_t written[2];
	uint8_t read[4];
	uint64_t stores[2];
	uint64_t loads[4];
};

_Static_assert(sizeof(struct record) == 64, "ChampSim's layout");

/* A record waits for the next instruction, which tells whether it branched. */
struct champsim_writer {
	FILE *out;
	struct record waiting;
	uint64_t falls_to; /* 0 while none waits */
};

static uint8_t register_number(uint8_t operand)
{
	return operand == OPERAND_STACK_POINTER ? STACK_POINTER
	       : operand == OPERAND_FLAGS	? FLAGS
						: (uint8_t)(FIRST_OTHER + operand);
}

static void describe_branch(enum trail_ending ending, uint8_t target_register,
			    struct record *record)
{
	bool is_call = ending == TRAIL_ENDING_CALL || ending == TRAIL_ENDING_INDIRECT_CALL;
	bool uses_stack = is_call || ending == TRAIL_ENDING_RETURN;
	size_t read = 0;
	record->is_branch = record->is_taken = 1;
	record->written[0] = INSTRUCTION_POINTER;
	record->written[1] = uses_stack ? STACK_POINTER : 0;
	if (uses_stack)
		record->read[read++] = STACK_POINTER;
	if (is_call || ending == TRAIL_ENDING_BRANCH)
		record->read[read++] = INSTRUCTION_POINTER;
	if (ending == TRAIL_ENDING_BRANCH)
		record->read[read++] = FLAGS;
	if (ending == TRAIL_ENDING_INDIRECT_CALL || ending == TRAIL_ENDING_INDIRECT_JUMP)
		record->read[read] = target_register;
}

/* Returns whether it is a branch that may not be taken. */
static bool describe_registers(const struct executed *executed, struct record *record)
{
	struct operand_registers used = {0};
	struct isa_class class = {0};
	if (executed->isa == TRAIL_ISA_X86_64)
		isa_operand_registers(executed->bytes, executed->size, &used);
	isa_classify(executed->isa, executed->bytes, executed->size, executed->address, &class);
	if (class.ending != TRAIL_ENDING_NONE && class.ending != TRAIL_ENDING_SYSCALL) {
		uint8_t target = used.read_count ? register_number(used.read[0]) : 0;
		describe_branch(class.ending, target < FIRST_OTHER ? UINT8_MAX : target, record);
		return class.conditional;
	}
	for (size_t i = 0; i < used.read_count && i < ARRAY_LENGTH(record->read); i++)
		record->read[i] = register_number(used.read[i]);
	for (size_t i = 0; i < used.written_count && i < ARRAY_LENGTH(record->written); i++)
		record->written[i] = register_number(used.written[i]);
	return false;
}

static void flush(struct champsim_writer *writer, uint64_t next_address)
{
	writer->waiting.is_taken &= next_address != writer->falls_to;
	if (writer->falls_to)
		fwrite_unlocked(&writer->waiting, sizeof(writer->waiting), 1, writer->out);
}

static struct trail_error *write_record(void *context, const struct executed *executed)
{
	struct champsim_writer *writer = context;
	struct record *record = &writer->waiting;
	flush(writer, executed->address);
	*record = (struct record){.address = htole64(executed->address)};
	writer->falls_to = describe_registers(executed, record) ? executed->address + executed->size
								: UINT64_MAX;
	size_t loads = 0, stores = 0;
	for (const struct data_access *access = executed->accesses;
	     access < executed->accesses + executed->access_count; access++) {
		if (access->is_write && stores < ARRAY_LENGTH(record->stores))
			record->stores[stores++] = htole64(access->address);
		if (!access->is_write && loads < ARRAY_LENGTH(record->loads))
			record->loads[loads++] = htole64(access->address);
	}
	return NULL;
}

struct trail_error *export_champsim(struct export_job *job)
{
	struct champsim_writer writer = {.out = job->out};
	struct trail_error *err = export_walk_data(job, write_record, &writer);
	flush(&writer, 0);
	return err;
}
