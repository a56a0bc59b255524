#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "base/little_endian.h"
#include "hardware/coresight_library.h"

#define TIMESTAMP_MASK (UINT64_MAX >> 3)
#define FEED_BYTES_MAX (1u << 20)

struct coresight {
	struct coresight_unit unit;
	struct coresight_setup setup;
	struct coresight_tree tree;
	struct track *track;
	ocsd_trc_index_t index;
	struct task task;
	uint64_t time;
	struct space_mapping mapping; /* the latest that code was read from */
	bool is_out_of_memory;
	struct coming_exec *exec; /* NULL unless one is to come */
	const char *start_loss;
	bool is_astray; /* it has followed the wrong program's code */

	bool is_tracing;
	bool is_plain;		      /* and so the next range needs nothing written before it */
	uint64_t next;		      /* where the code goes on, if the latest range says */
	struct trail_event exception; /* of kind 0, unless it waits for its handler's address */
};

static struct resumption *resumption(struct coresight *source)
{
	static struct resumption spare;
	struct resumption *found =
		resumption_of(source->setup.resumptions, &source->task, source->setup.stream);
	source->is_out_of_memory |= !found;
	return found ? found : &spare;
}

static void write_exception(struct coresight *source, uint64_t handler)
{
	if (!source->exception.kind)
		return;
	source->exception.exception.handler = handler;
	track_event(source->track, &source->exception);
	source->exception.kind = 0;
}

/* The trace stops following the task. */
static void stop_tracing(struct coresight *source)
{
	write_exception(source, 0);
	if (source->is_tracing) {
		resumption(source)->address = source->next;
		resumption(source)->has_run = true;
	}
	source->is_tracing = source->is_plain = false;
}

static void lose(struct coresight *source, enum trail_gap_reason reason, const char *why)
{
	stop_tracing(source);
	resumption(source)->has_run = false;
	track_gap(source->track, reason, why);
}

/* A system call that is restarted goes back by one instruction. */
static void resume_at(struct coresight *source, uint64_t address)
{
	write_exception(source, address);
	if (source->start_loss)
		lose(source, TRAIL_GAP_LOST, TAKE(source->start_loss));
	if (!source->is_tracing) {
		const struct resumption *due = resumption(source);
		if (due->has_run && (!due->address || due->address - address > sizeof(uint32_t)))
			track_gap(source->track, TRAIL_GAP_FILTERED, "tracing was off");
	}
	source->is_tracing = source->is_plain = true;
}

static void take_range(struct coresight *source, const ocsd_generic_trace_elem *element)
{
	static const uint8_t isas[] = {[ocsd_isa_arm] = TRAIL_ISA_ARM,
				       [ocsd_isa_thumb2] = TRAIL_ISA_THUMB,
				       [ocsd_isa_aarch64] = TRAIL_ISA_AARCH64};
	if (element->isa >= ARRAY_LENGTH(isas)) {
		lose(source, TRAIL_GAP_UNTRACED, "Jazelle or ThumbEE code ran");
		return;
	}
	if (!source->is_plain)
		resume_at(source, element->st_addr);
	bool branches = element->last_i_type == OCSD_INSTR_BR ||
			element->last_i_type == OCSD_INSTR_BR_INDIRECT;
	bool is_taken = branches && element->last_instr_exec;
	(branches && !is_taken ? track_range_not_taken : track_range)(
		source->track, isas[element->isa], element->st_addr, element->en_addr);
	source->next = is_taken ? 0 : element->en_addr;
}

static void take_missing_code(struct coresight *source, uint64_t address)
{
	struct space_mapping mapping;
	char why[256];
	if (space_find(source->task.space, source->time, address, &mapping) && mapping.binary)
		snprintf(why, sizeof(why), "no code at 0x%" PRIx64 ", in %s", address,
			 binary_facts(mapping.binary)->path);
	else
		snprintf(why, sizeof(why), "no code at 0x%" PRIx64, address);
	write_exception(source, address);
	lose(source, TRAIL_GAP_CODE_MISSING, why);
}

struct exception_name {
	enum trail_exception_type type;
	const char *name;
};

/* By the numbers in the ETM architectures' specifications, for the A and R profiles. */
static struct exception_name name_exception(const struct coresight_unit *unit, uint32_t number)
{
	static const struct exception_name older[16] = {
		[1] = {TRAIL_EXCEPTION_UNKNOWN, "debug halt"},
		[2] = {TRAIL_EXCEPTION_CALL, "SMC"},
		[3] = {TRAIL_EXCEPTION_CALL, "Hyp"},
		[4] = {TRAIL_EXCEPTION_FAULT, "asynchronous abort"},
		[8] = {TRAIL_EXCEPTION_UNKNOWN, "reset"},
		[9] = {TRAIL_EXCEPTION_FAULT, "undefined instruction"},
		[10] = {TRAIL_EXCEPTION_CALL, "SVC"},
		[11] = {TRAIL_EXCEPTION_FAULT, "prefetch abort"},
		[12] = {TRAIL_EXCEPTION_FAULT, "data abort"},
		[14] = {TRAIL_EXCEPTION_INTERRUPT, "IRQ"},
		[15] = {TRAIL_EXCEPTION_INTERRUPT, "FIQ"},
	};
	static const struct exception_name newer[16] = {
		[0] = {TRAIL_EXCEPTION_UNKNOWN, "reset"},
		[1] = {TRAIL_EXCEPTION_UNKNOWN, "debug halt"},
		[2] = {TRAIL_EXCEPTION_CALL, ""},
		[3] = {TRAIL_EXCEPTION_FAULT, "trap"},
		[4] = {TRAIL_EXCEPTION_FAULT, "system error"},
		[6] = {TRAIL_EXCEPTION_FAULT, "breakpoint"},
		[7] = {TRAIL_EXCEPTION_FAULT, "watchpoint"},
		[10] = {TRAIL_EXCEPTION_FAULT, "alignment"},
		[11] = {TRAIL_EXCEPTION_FAULT, "instruction abort"},
		[12] = {TRAIL_EXCEPTION_FAULT, "data abort"},
		[14] = {TRAIL_EXCEPTION_INTERRUPT, "IRQ"},
		[15] = {TRAIL_EXCEPTION_INTERRUPT, "FIQ"},
	};
	if (unit->profile == 'M' || number >= ARRAY_LENGTH(older))
		return (struct exception_name){0};
	return (unit->protocol >= CORESIGHT_ETM4 ? newer : older)[number];
}

static void take_exception(struct coresight *source, const ocsd_generic_trace_elem *element)
{
	if (element->excep_data_marker)
		return;
	uint64_t pc = element->excep_ret_addr ? element->en_addr : source->next;
	write_exception(source, pc);
	struct exception_name name = name_exception(&source->unit, element->exception_number);
	source->exception = (struct trail_event){
		.kind = TRAIL_EVENT_EXCEPTION,
		.text = name.name,
		.exception = {name.type, element->exception_number, .pc = pc},
	};
	source->next = pc;
	source->is_plain = false;
}

static void enter(struct coresight *source, const struct task *task)
{
	if (task->tid != source->task.tid || task->address_space != source->task.address_space ||
	    task->space != source->task.space) {
		/* In the kernel, the trace goes straight on into the next task. */
		write_exception(source, 0);
		if (source->is_tracing)
			resumption(source)->has_run = false;
		source->mapping.size = 0;
	}
	source->task = *task;
	track_enter(source->track, task);
}

/* OpenCSD reads code before it tells of it. Where both programs have some, it has read the old. */
static void look_for_exec(struct coresight *source, uint64_t address)
{
	struct coming_exec *exec = source->exec;
	if (!coming_exec_has_alone(exec, &source->task, address)) {
		source->is_astray = (source->is_tracing || resumption(source)->has_run) &&
				    coming_exec_starts_at(exec, address);
		if (!source->is_astray)
			return;
	}
	write_exception(source, 0);
	struct task task = exec->pass(exec);
	task.cpu = source->task.cpu;
	task.privilege = source->task.privilege;
	enter(source, &task);
	coresight_expect_exec(source, exec);
	if (source->is_astray)
		lose(source, TRAIL_GAP_LOST,
		     "the program starts where the one before its exec had code");
}

static void take_context(struct coresight *source, const ocsd_pe_context *context)
{
	struct task task = source->task;
	source->setup.identify(source->setup.owner,
			       (struct coresight_context){context->ctxt_id_valid,
							  context->vmid_valid, context->context_id,
							  context->vmid},
			       &task);
	if (context->el_valid)
		task.privilege = context->exception_level == ocsd_EL0 ? TRAIL_PRIVILEGE_USER
								      : TRAIL_PRIVILEGE_KERNEL;
	enter(source, &task);
}

static void take_interruption(struct coresight *source, const ocsd_generic_trace_elem *element)
{
	bool starts = element->elem_type == OCSD_GEN_TRC_ELEM_TRACE_ON;
	if (starts ? element->trace_on_reason == TRACE_ON_OVERFLOW
		   : element->unsync_eot_info == UNSYNC_OVERFLOW)
		lose(source, TRAIL_GAP_LOST, "the trace unit overflowed");
	else if (!starts && element->unsync_eot_info == UNSYNC_BAD_PACKET)
		lose(source, TRAIL_GAP_LOST, "the trace is damaged");
	else
		stop_tracing(source);
}

static void take_transaction(struct coresight *source, trace_memtrans_t change)
{
	if (change == OCSD_MEM_TRANS_FAIL)
		track_event(source->track,
			    &(struct trail_event){.kind = TRAIL_EVENT_EXCEPTION,
						  .exception.type = TRAIL_EXCEPTION_ABORT});
}

static ocsd_datapath_resp_t take_element(const void *context, const ocsd_trc_index_t index,
					 const uint8_t id, const ocsd_generic_trace_elem *element)
{
	struct coresight *source = (struct coresight *)context;
	(void)index;
	(void)id;
	if (source->exec && !source->is_astray &&
	    (element->elem_type == OCSD_GEN_TRC_ELEM_INSTR_RANGE ||
	     element->elem_type == OCSD_GEN_TRC_ELEM_ADDR_NACC))
		look_for_exec(source, element->st_addr);
	if (source->is_astray)
		return OCSD_RESP_CONT;
	switch (element->elem_type) {
	case OCSD_GEN_TRC_ELEM_INSTR_RANGE:
		take_range(source, element);
		break;
	case OCSD_GEN_TRC_ELEM_PE_CONTEXT:
		take_context(source, &element->context);
		break;
	case OCSD_GEN_TRC_ELEM_EXCEPTION:
		take_exception(source, element);
		break;
	case OCSD_GEN_TRC_ELEM_EXCEPTION_RET:
		write_exception(source, 0);
		track_event(source->track,
			    &(struct trail_event){.kind = TRAIL_EVENT_EXCEPTION_RETURN});
		break;
	case OCSD_GEN_TRC_ELEM_ADDR_NACC:
		take_missing_code(source, element->st_addr);
		break;
	case OCSD_GEN_TRC_ELEM_ADDR_UNKNOWN:
	case OCSD_GEN_TRC_ELEM_I_RANGE_NOPATH:
		lose(source, TRAIL_GAP_LOST, "the trace does not say which way the code went");
		break;
	case OCSD_GEN_TRC_ELEM_NO_SYNC:
	case OCSD_GEN_TRC_ELEM_TRACE_ON:
	case OCSD_GEN_TRC_ELEM_EO_TRACE:
		take_interruption(source, element);
		break;
	case OCSD_GEN_TRC_ELEM_TIMESTAMP:
		if (source->setup.uses_timestamps)
			track_time(source->track, element->timestamp & TIMESTAMP_MASK);
		break;
	case OCSD_GEN_TRC_ELEM_MEMTRANS:
		take_transaction(source, element->mem_trans);
		break;
	default:
		break;
	}
	return OCSD_RESP_CONT;
}

static uint32_t read_code(const void *context, const ocsd_vaddr_t address,
			  const ocsd_mem_space_acc_t security, const uint32_t size, uint8_t *to)
{
	struct coresight *source = (struct coresight *)context;
	struct space_mapping *mapping = &source->mapping;
	(void)security;
	if (address - mapping->address >= mapping->size &&
	    !space_find(source->task.space, source->time, address, mapping))
		return source->exec ? (uint32_t)space_read(source->exec->space, source->time,
							   address, to, MIN(size, sizeof(uint32_t)))
				    : 0;
	uint64_t into = address - mapping->address;
	/* Before ETMv4, OpenCSD keeps what it has read across a change of context. */
	bool may_go_stale = source->unit.protocol < CORESIGHT_ETM4 && source->task.pid;
	uint64_t wanted =
		MIN(may_go_stale ? MIN(size, sizeof(uint32_t)) : size, mapping->size - into);
	if (wanted < sizeof(uint32_t))
		return (uint32_t)space_read(source->task.space, source->time, address, to,
					    MIN(size, sizeof(uint32_t)));
	return mapping->binary
		       ? (uint32_t)binary_read(mapping->binary, mapping->offset + into, to, wanted)
		       : 0;
}

/* OpenCSD takes each four bytes of code for a number in the host's order. */
static uint32_t read_swapped_code(const void *context, const ocsd_vaddr_t address,
				  const ocsd_mem_space_acc_t security, const uint32_t size,
				  uint8_t *to)
{
	uint32_t count = read_code(context, address, security, MIN(size, 4u), to);
	little_endian_array(to, 1, count);
	return count;
}

struct trail_error *coresight_create(const struct coresight_unit *unit,
				     const struct coresight_setup *setup, struct coresight **out)
{
	struct coresight *source = calloc(1, sizeof(*source));
	if (!source)
		return error_no_memory();
	source->unit = *unit;
	source->setup = *setup;
	struct trail_error *err = track_create(setup->builder, setup->stream, &source->track);
	if (!err)
		err = coresight_tree_create(unit, take_element,
					    HOST_IS_BIG_ENDIAN ? read_swapped_code : read_code,
					    source, &source->tree);
	if (err)
		coresight_destroy(source);
	else
		*out = source;
	return err;
}

void coresight_destroy(struct coresight *source)
{
	if (!source)
		return;
	coresight_tree_destroy(&source->tree);
	track_destroy(source->track);
	free(source);
}

struct track *coresight_track(const struct coresight *source)
{
	return source->track;
}

void coresight_enter(struct coresight *source, const struct task *task, uint64_t time)
{
	source->time = time;
	source->mapping.size = 0;
	enter(source, task);
}

void coresight_expect_exec(struct coresight *source, struct coming_exec *exec)
{
	source->exec = exec->space ? exec : NULL;
}

void coresight_lack_start(struct coresight *source, const char *why)
{
	source->start_loss = why;
}

static ocsd_datapath_resp_t command(struct coresight *source, ocsd_datapath_op_t operation)
{
	return source->tree.process(source->tree.handle, operation, 0, 0, NULL, NULL);
}

struct trail_error *coresight_feed(struct coresight *source, const uint8_t *bytes, size_t size)
{
	while (size) {
		uint32_t taken = 0;
		ocsd_datapath_resp_t response =
			source->tree.process(source->tree.handle, OCSD_OP_DATA, source->index,
					     (uint32_t)MIN(size, FEED_BYTES_MAX), bytes, &taken);
		while (OCSD_DATA_RESP_IS_WAIT(response))
			response = command(source, OCSD_OP_FLUSH);
		if (OCSD_DATA_RESP_IS_FATAL(response) || !taken) {
			lose(source, TRAIL_GAP_LOST, "the trace is damaged");
			command(source, OCSD_OP_RESET);
			taken = MAX(taken, 1);
		}
		taken = (uint32_t)MIN(taken, size);
		source->index += taken;
		bytes += taken;
		size -= taken;
	}
	return source->is_out_of_memory ? error_no_memory() : NULL;
}

struct trail_error *coresight_stop(struct coresight *source, const char *loss)
{
	for (ocsd_datapath_resp_t response = command(source, OCSD_OP_EOT);
	     OCSD_DATA_RESP_IS_WAIT(response);)
		response = command(source, OCSD_OP_FLUSH);
	command(source, OCSD_OP_RESET);
	if (loss || source->start_loss)
		lose(source, TRAIL_GAP_LOST, loss ? loss : source->start_loss);
	source->exec = NULL;
	source->start_loss = NULL;
	source->is_astray = false;
	stop_tracing(source);
	return source->is_out_of_memory ? error_no_memory() : NULL;
}
