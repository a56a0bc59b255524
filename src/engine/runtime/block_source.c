#include "engine/runtime/block_source.h"

#include <sys/mman.h>

#include "engine/runtime/guest_memory.h"
#include "engine/runtime/regions.h"
#include "engine/runtime/settings.h"
#include "engine/runtime/vsyscall.h"
#include "engine/state/vdso.h"
#include "engine/sys.h"

/* Code this close to the stack pointer is taken to be on the stack. */
#define STACK_REACH ((uint64_t)1 << 20)

static void explain_fetch(uint64_t address, struct cache_failure *failure)
{
	if (regions_code_at(address)) {
		*failure = (struct cache_failure){SIGBUS, BUS_ADRERR, address};
		return;
	}
	bool mapped = SYS(msync, page_down(address), PAGE_BYTES, MS_ASYNC) == 0;
	*failure = (struct cache_failure){SIGSEGV, mapped ? SEGV_ACCERR : SEGV_MAPERR, address};
}

static bool may_change(const struct region *region)
{
	return region->flags & (REGION_WRITABLE | REGION_SHARED);
}

static bool is_left_out(uint32_t module)
{
	return !settings.logs_nothing &&
	       (module ? module & MODULE_LEFT_OUT : settings.leaves_anonymous_out);
}

static size_t smaller(uint64_t a, uint64_t b)
{
	return a < b ? a : b;
}

bool block_source_read(uint64_t pc, uint64_t stack_pointer, struct guest_code *out,
		       struct cache_failure *failure)
{
	const struct region *region = regions_code_at(pc);
	size_t stub = region ? 0 : vsyscall_code(pc, out->bytes);
	if (stub) {
		out->module_offset = out->module = 0;
		out->source = (struct block_source){.pc = pc,
						    .bytes = out->bytes,
						    .available = stub,
						    .limit = stub,
						    .left_out = is_left_out(0),
						    .logs_nothing = settings.logs_nothing};
		return true;
	}

	size_t on_page = smaller(page_down(pc) + PAGE_BYTES - pc, BLOCK_BYTES_MAX);
	if (!region || !guest_read(out->bytes, pc, on_page)) {
		explain_fetch(pc, failure);
		return false;
	}

	out->module = region->module;
	out->module_offset = region->module ? region->offset + (pc - region->start) : 0;
	out->source = (struct block_source){
		.pc = pc,
		.bytes = out->bytes,
		.available = on_page,
		.limit = smaller(region->end - pc, BLOCK_BYTES_MAX),
		.logs_nothing = settings.logs_nothing,
		.may_change = may_change(region),
		.left_out = is_left_out(region->module),
		.region_start = region->start,
		.region_end = region->end,
		.on_stack = pc - stack_pointer + STACK_REACH < 2 * STACK_REACH,
	};

	/* The last instruction may reach into the next region. */
	const struct region *next =
		on_page < BLOCK_BYTES_MAX ? regions_code_at(pc + on_page) : NULL;
	if (next && guest_read(out->bytes + on_page, pc + on_page, BLOCK_BYTES_MAX - on_page)) {
		out->source.available = BLOCK_BYTES_MAX;
		out->source.may_change |= may_change(next);
	}
	vdso_patch(pc, out->bytes, out->source.available);
	return true;
}

void block_source_explain(const struct guest_code *code, enum decode_status status,
			  struct cache_failure *failure)
{
	if (status == DECODE_NEEDS_MORE)
		explain_fetch(code->source.pc + code->source.available, failure);
	else
		*failure = (struct cache_failure){SIGILL, ILL_ILLOPN, code->source.pc};
}
