#include "record/triggers.h"

#include <stdio.h>
#include <string.h>

#include "base/cleanup.h"
#include "symbols/extents.h"
#include "symbols/names.h"
#include "trail/lock.h"

/* Reading symbols is slow, and a build runs the same few programs thousands of times. */
struct resolved_module {
	struct resolved_module *next;
	uint32_t id;
	uint32_t count;
	struct module_probe probes[];
};

static const char *const flags[] = {"--start", "--stop", "--snapshot-on", "--timing"};

static struct trail_error *check_use(const struct trigger *trigger)
{
	enum when_kind kind = trigger->when.kind;
	if (trigger->action == TRIGGER_TIMING && kind != WHEN_FUNCTION)
		return error_new(TRAIL_ERROR_ARGUMENT,
				 "it takes functions; for one of that name, write function:%s",
				 trigger->text);
	if (trigger->action != TRIGGER_SNAPSHOT &&
	    (kind == WHEN_CRASH || kind == WHEN_EXIT || kind == WHEN_SLOW_CALL))
		return error_new(TRAIL_ERROR_ARGUMENT,
				 "that is only for --snapshot-on; for a function of that name, "
				 "write function:%s",
				 trigger->text);
	return NULL;
}

static struct trail_error *add_all(struct triggers *triggers, enum trigger_action action,
				   char *const *texts)
{
	for (; texts && *texts; texts++) {
		if (triggers->count == TRIGGERS_MAX)
			return error_new(TRAIL_ERROR_ARGUMENT,
					 "there can be at most %d triggers and timed names; a "
					 "pattern such as 'parse_*' counts as one",
					 TRIGGERS_MAX);
		struct trigger *trigger = &triggers->items[triggers->count];
		*trigger = (struct trigger){.action = action, .text = *texts};
		struct trail_error *err = when_parse(*texts, &trigger->when);
		err = err ? err : check_use(trigger);
		if (err)
			return error_wrap(err, "%s %.80s", flags[action], *texts);
		triggers->of_action[action] |= 1u << triggers->count;
		triggers->of_kind[trigger->when.kind] |= 1u << triggers->count++;
	}
	return NULL;
}

static void make_plan(struct triggers *triggers)
{
	struct trigger_plan *plan = &triggers->plan;
	uint32_t starts = triggers->of_action[TRIGGER_START];
	uint32_t stops = triggers->of_action[TRIGGER_STOP];
	plan->functions = triggers->of_kind[WHEN_FUNCTION] | triggers->of_kind[WHEN_SLOW_CALL];
	plan->spans = triggers->of_action[TRIGGER_TIMING] | triggers->of_kind[WHEN_SLOW_CALL];
	plan->switches = starts | stops;
	plan->once = starts && stops ? 0 : plan->switches;
	for (unsigned i = 0; i < triggers->count; i++) {
		const struct when *when = &triggers->items[i].when;
		plan->nth[i] = when->nth;
		plan->addresses[i] = when->address;
		plan->once |= when->nth ? 1u << i : 0;
		plan->signals |= when->signal ? (uint64_t)1 << (when->signal - 1) : 0;
	}
}

struct trail_error *triggers_parse(const struct record_options *options, struct triggers *out)
{
	static char *const usual[] = {"crash", "exit", NULL};
	bool has_own = options->snapshot_on && *options->snapshot_on;
	char *const *const lists[] = {options->start, options->stop,
				      has_own || !options->ring_bytes ? options->snapshot_on
								      : usual,
				      options->timed_functions};
	*out = (struct triggers){.lock = PTHREAD_MUTEX_INITIALIZER};
	for (unsigned action = 0; action < TRIGGER_ACTIONS; action++) {
		struct trail_error *err = add_all(out, action, lists[action]);
		if (err)
			return err;
	}
	make_plan(out);
	return NULL;
}

void triggers_release(struct triggers *triggers)
{
	while (triggers->modules) {
		struct resolved_module *module = triggers->modules;
		triggers->modules = module->next;
		free(module);
	}
}

static void add_probe(struct triggers *triggers, struct resolved_module *module,
		      struct module_probe probe)
{
	triggers->found |= probe.triggers;
	if (module->count < MODULE_PROBES_MAX)
		module->probes[module->count++] = probe;
	else
		triggers->crowded |= probe.triggers;
}

static void find_functions(struct triggers *triggers, const struct image *image,
			   struct resolved_module *module)
{
	struct extents extents = {.image = image};
	extents_add_symbols(&extents);
	AUTO_FREE struct extent *items = extents.items;
	for (size_t i = 0; i < extents.count; i++) {
		struct module_probe probe = {items[i].start,
					     (uint32_t)(items[i].end - items[i].start), 0,
					     items[i].resolver};
		FOR_EACH_TRIGGER (index, triggers->plan.functions) {
			const char *pattern = triggers->items[index].when.function;
			if (symbol_is_fragment(items[i].name) == symbol_is_fragment(pattern) &&
			    symbol_matches(items[i].name, pattern))
				probe.triggers |= 1u << index;
		}
		if (probe.triggers)
			add_probe(triggers, module, probe);
	}
}

static bool holds_code(Elf *elf, uint64_t address)
{
	GElf_Phdr segment;
	for (int i = 0; gelf_getphdr(elf, i, &segment); i++) {
		if (segment.p_type == PT_LOAD && (segment.p_flags & PF_X) &&
		    address - segment.p_vaddr < segment.p_memsz)
			return true;
	}
	return false;
}

static bool is_movable_program(Elf *elf)
{
	GElf_Shdr header;
	GElf_Dyn entry;
	Elf_Data *dynamic = elf_getdata(image_section(elf, ".dynamic", &header), NULL);
	for (int i = 0; dynamic && gelf_getdyn(dynamic, i, &entry); i++) {
		if (entry.d_tag == DT_FLAGS_1)
			return entry.d_un.d_val & DF_1_PIE;
	}
	return false;
}

/* A PIE lands somewhere else each time, so the address that a user knows is the linker's. */
static void find_addresses(struct triggers *triggers, const struct image *image,
			   struct resolved_module *module)
{
	if (!image->binary || !is_movable_program(image->binary))
		return;
	FOR_EACH_TRIGGER (index, triggers->of_kind[WHEN_ADDRESS]) {
		uint64_t address = triggers->items[index].when.address;
		struct module_probe probe = {.triggers = 1u << index};
		if (holds_code(image->binary, address) &&
		    image_offset_of(image, address, &probe.offset))
			add_probe(triggers, module, probe);
	}
}

static struct resolved_module *resolve(struct triggers *triggers, const struct trail_module *source)
{
	struct resolved_module *module =
		calloc(1, sizeof(*module) + MODULE_PROBES_MAX * sizeof(*module->probes));
	if (!module)
		return NULL;
	struct image image = {0};
	struct trail_error *err = image_open(source, &image);
	if (!err && triggers->plan.functions)
		find_functions(triggers, &image, module);
	if (!err)
		find_addresses(triggers, &image, module);
	trail_error_destroy(err);
	image_close(&image);

	struct resolved_module *shrunk =
		realloc(module, sizeof(*module) + module->count * sizeof(*module->probes));
	module = shrunk ? shrunk : module;
	module->id = source->id;
	module->next = triggers->modules;
	return triggers->modules = module;
}

void triggers_find_in_module(struct triggers *triggers, const struct trail_module *module,
			     struct channel *channel)
{
	channel->probe_count = 0;
	if (!triggers->plan.functions && !triggers->of_kind[WHEN_ADDRESS])
		return;
	HOLD_LOCK(&triggers->lock);
	const struct resolved_module *known = triggers->modules;
	while (known && known->id != module->id)
		known = known->next;
	known = known ? known : resolve(triggers, module);
	if (!known)
		return;
	memcpy(channel->probes, known->probes, known->count * sizeof(*known->probes));
	channel->probe_count = known->count;
}

void triggers_note_mapping(struct triggers *triggers, uint64_t address, uint64_t size)
{
	FOR_EACH_TRIGGER (index, triggers->of_kind[WHEN_ADDRESS]) {
		if (triggers->items[index].when.address - address < size)
			triggers->found |= 1u << index;
	}
}

uint32_t triggers_of_signal(const struct triggers *triggers, int number)
{
	uint32_t matching = 0;
	FOR_EACH_TRIGGER (index, triggers->of_kind[WHEN_SIGNAL]) {
		if (triggers->items[index].when.signal == number)
			matching |= 1u << index;
	}
	return matching;
}

static const char *why_place_is_idle(const struct triggers *triggers, unsigned index)
{
	const struct trigger *trigger = &triggers->items[index];
	bool is_address = trigger->when.kind == WHEN_ADDRESS;
	if (!(triggers->found >> index & 1))
		return is_address
			       ? "that address is in no code of the program; take one from `nm` or "
				 "`objdump -d`"
			       : "no function of that name was found in the program or its "
				 "libraries; it may be inlined or stripped";
	if (!(triggers->reached >> index & 1))
		return is_address ? "that address was never reached, or is inside an instruction"
				  : "that function was never reached";
	if (trigger->when.nth)
		return "that call was never reached: no process got so far while it mattered";
	if (trigger->when.kind == WHEN_SLOW_CALL)
		return "no call that returned took that long";
	return trigger->action == TRIGGER_STOP ? "it was never reached while recording was on"
					       : NULL;
}

static const char *why_idle(const struct triggers *triggers, unsigned index)
{
	const struct trigger *trigger = &triggers->items[index];
	if (triggers->crowded >> index & 1)
		return "over 1,024 functions in one file match, and the rest were not watched";
	if (triggers->fired >> index & 1)
		return NULL;
	switch (trigger->when.kind) {
	case WHEN_TIME:
		return "that time was never reached";
	case WHEN_SIGNAL:
		return "that signal never came";
	case WHEN_MANUAL:
		return trigger->action == TRIGGER_START
			       ? "the program never called backtrail_start()"
			       : NULL;
	case WHEN_CRASH:
	case WHEN_EXIT:
		return NULL;
	default:
		return why_place_is_idle(triggers, index);
	}
}

void triggers_explain_idle(const struct triggers *triggers, void (*notify)(const char *message))
{
	for (unsigned i = 0; i < triggers->count; i++) {
		const char *why = why_idle(triggers, i);
		char message[2 * WHEN_NAME_BYTES];
		if (!why)
			continue;
		snprintf(message, sizeof(message), "%s %s: %s", flags[triggers->items[i].action],
			 triggers->items[i].text, why);
		notify(message);
	}
}
