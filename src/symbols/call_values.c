/* DWARF places a parameter of unoptimized code only once the prologue has stored it, so the ABI is
 * what places most. But an optimizer may drop the ABI for a function whose callers it knows, and
 * then only DWARF's location at the entry will do. */
#include "symbols/call_values.h"

#include <dwarf.h>
#include <string.h>
#include <sys/param.h>

#include "base/array.h"
#include "symbols/inside.h"
#include "symbols/types.h"

enum {
	WORD = 8,
	PARAMETERS_MAX = 64,
	VECTOR_ARGUMENTS = 8,
	DWARF_XMM0 = 17,
};

static const uint8_t integer_arguments[] = {TRAIL_RDI, TRAIL_RSI, TRAIL_RDX,
					    TRAIL_RCX, TRAIL_R8,  TRAIL_R9};
static const uint8_t integer_results[] = {TRAIL_RAX, TRAIL_RDX};

struct callee {
	Dwarf_Die die;
	uint64_t entry;			    /* as linked */
	bool keeps_arguments, keeps_result; /* where the ABI has them */
	bool promotes;			    /* it has no prototype, so a float comes as a double */
};

struct object {
	uint8_t bytes[VALUE_BYTES_MAX];
	size_t size; /* 0 if it was not found */
};

/* What the ABI has handed out so far. */
struct allotment {
	const struct call_state *state;
	const uint8_t *integers;
	size_t integers_left;
	size_t vectors;
	uint64_t stack; /* bytes above the return address */
	bool is_lost;
};

static bool is_c(int language)
{
	return language == DW_LANG_C89 || language == DW_LANG_C || language == DW_LANG_C99 ||
	       language == DW_LANG_C11;
}

static bool is_c_plus_plus(int language)
{
	return language == DW_LANG_C_plus_plus || language == DW_LANG_C_plus_plus_03 ||
	       language == DW_LANG_C_plus_plus_11 || language == DW_LANG_C_plus_plus_14;
}

/* GCC renames a function whose convention it changes. Clang does not. */
static bool clang_may_have_changed(Dwarf_Die *unit, Dwarf_Die *function)
{
	Dwarf_Attribute attribute;
	const char *producer =
		dwarf_formstring(dwarf_attr_integrate(unit, DW_AT_producer, &attribute));
	bool is_optimized = die_flag(function, DW_AT_call_all_calls) ||
			    die_flag(function, DW_AT_GNU_all_call_sites);
	return (!producer || strncmp(producer, "GNU ", 4) != 0) && is_optimized &&
	       !die_flag(function, DW_AT_external);
}

/* Leaves the module locked, whatever it returns. */
static bool lock_callee(struct symbols *symbols, const struct symbol_function *function,
			struct callee *out)
{
	Dwarf_Die unit;
	struct source *source =
		symbols_lock_source(symbols, function->module, function->start, &out->entry);
	if (!source || function->flags & SYMBOL_PLT ||
	    !source_function(source, out->entry, &out->die) ||
	    !dwarf_diecu(&out->die, &unit, NULL, NULL))
		return false;
	/* With link-time optimization, only the unit that it came from has its language. */
	Dwarf_Attribute attribute;
	Dwarf_Die origin = unit;
	if (dwarf_attr_integrate(&out->die, DW_AT_name, &attribute))
		dwarf_cu_die(attribute.cu, &origin, NULL, NULL, NULL, NULL, NULL, NULL);
	int language = dwarf_srclang(&origin) > 0 ? dwarf_srclang(&origin) : dwarf_srclang(&unit);
	/* With -g1 there are no types, and every function looks like `void f()`. */
	if (language == DW_LANG_Mips_Assembler || !source_has_types(source, &origin))
		return false;

	const char *name = function->linkage_name;
	bool is_normal =
		(is_c(language) || is_c_plus_plus(language)) &&
		die_number(&out->die, DW_AT_calling_convention, DW_CC_normal) == DW_CC_normal &&
		!clang_may_have_changed(&unit, &out->die);
	out->keeps_result = is_normal && !strstr(name, ".isra") && !strstr(name, ".part");
	out->keeps_arguments = out->keeps_result && !strstr(name, ".constprop");
	out->promotes = is_c(language) && !die_flag(&out->die, DW_AT_prototyped);
	return true;
}

static void load(const struct call_state *state, uint64_t address, uint64_t size,
		 struct object *out)
{
	size = MIN(size, sizeof(out->bytes));
	out->size = state->memory.read(state->memory.context, address, out->bytes, size) ? size : 0;
}

/* Returns false, and takes none, unless there are registers for all of it. */
static bool take_registers(struct allotment *allotment, const struct abi_passing *passing,
			   struct object *out)
{
	const struct trail_registers *registers = allotment->state->registers;
	struct allotment after = *allotment;
	for (size_t i = 0; i < ARRAY_LENGTH(passing->words); i++) {
		uint8_t *word = out->bytes + i * WORD;
		enum abi_class class = passing->words[i];
		if (class == ABI_INTEGER && after.integers_left) {
			memcpy(word, &registers->general[*after.integers++], WORD);
			after.integers_left--;
		} else if (class == ABI_SSE && after.vectors < VECTOR_ARGUMENTS) {
			memcpy(word, registers->vectors[after.vectors++], WORD);
		} else if (class == ABI_SSE_UPPER && after.vectors) {
			memcpy(word, registers->vectors[after.vectors - 1] + WORD, WORD);
		} else if (class != ABI_NONE) {
			return false;
		}
	}
	*allotment = after;
	out->size = passing->size;
	return true;
}

static void take_argument(struct allotment *allotment, struct abi_passing passing,
			  struct object *out)
{
	allotment->is_lost |= passing.words[0] == ABI_UNKNOWN;
	if (allotment->is_lost)
		return;
	if (passing.words[0] == ABI_REFERENCE) {
		uint64_t address = 0;
		take_argument(allotment, (struct abi_passing){{ABI_INTEGER}, WORD, WORD}, out);
		memcpy(&address, out->bytes, WORD);
		if (out->size)
			load(allotment->state, address, passing.size, out);
	} else if (!take_registers(allotment, &passing, out)) {
		uint64_t offset = roundup(allotment->stack, passing.alignment);
		uint64_t top = allotment->state->registers->general[TRAIL_RSP];
		load(allotment->state, top + WORD + offset, passing.size, out);
		allotment->stack = offset + passing.size;
	}
}

/* Of a register, by DWARF's number. */
static const uint8_t *register_bytes(const struct trail_registers *registers, uint64_t number,
				     size_t *size)
{
	static const uint8_t general[] = {
		TRAIL_RAX, TRAIL_RDX, TRAIL_RCX, TRAIL_RBX, TRAIL_RSI, TRAIL_RDI,
		TRAIL_RBP, TRAIL_RSP, TRAIL_R8,	 TRAIL_R9,  TRAIL_R10, TRAIL_R11,
		TRAIL_R12, TRAIL_R13, TRAIL_R14, TRAIL_R15,
	};
	*size = number < ARRAY_LENGTH(general) ? WORD : sizeof(registers->vectors[0]);
	if (number < ARRAY_LENGTH(general))
		return (const uint8_t *)&registers->general[general[number]];
	return number - DWARF_XMM0 < 16 ? registers->vectors[number - DWARF_XMM0] : NULL;
}

static uint64_t register_named(const Dwarf_Op *operation)
{
	if (operation->atom >= DW_OP_reg0 && operation->atom <= DW_OP_reg31)
		return (uint64_t)operation->atom - DW_OP_reg0;
	return operation->atom == DW_OP_regx ? operation->number : UINT64_MAX;
}

static bool is_argument_register(uint64_t number)
{
	const unsigned integers = 1 << 1 | 1 << 2 | 1 << 4 | 1 << 5 | 1 << 8 | 1 << 9;
	return (number < DWARF_XMM0 && integers >> number & 1) ||
	       number - DWARF_XMM0 < VECTOR_ARGUMENTS;
}

/* Takes only a constant, a register, or pieces that are all in registers. */
static void locate(const struct callee *callee, Dwarf_Die *parameter, uint64_t size,
		   const struct trail_registers *registers, struct object *out)
{
	Dwarf_Attribute attribute;
	Dwarf_Word constant = 0;
	if (size <= WORD &&
	    dwarf_formudata(dwarf_attr(parameter, DW_AT_const_value, &attribute), &constant) == 0) {
		memcpy(out->bytes, &constant, WORD);
		out->size = size;
		return;
	}
	Dwarf_Op *operations = NULL;
	size_t count = 0;
	size_t found = 0;
	if (!dwarf_attr(parameter, DW_AT_location, &attribute) ||
	    dwarf_getlocation_addr(&attribute, callee->entry, &operations, &count, 1) != 1)
		return;
	/* One location for the whole function may be where the prologue moves it to. */
	bool is_exact = dwarf_whatform(&attribute) != DW_FORM_exprloc &&
			dwarf_whatform(&attribute) != DW_FORM_block1;
	for (size_t i = 0; i < count; i += 2) {
		size_t room = 0;
		uint64_t number = register_named(&operations[i]);
		const uint8_t *bytes = register_bytes(registers, number, &room);
		bool is_piece = i + 1 < count && operations[i + 1].atom == DW_OP_piece;
		uint64_t part = is_piece ? operations[i + 1].number : size;
		if (!bytes || (!is_piece && count > 1) || part > room ||
		    found + part > sizeof(out->bytes) ||
		    (!is_exact && !is_argument_register(number)))
			return;
		memcpy(out->bytes + found, bytes, part);
		found += part;
	}
	out->size = found;
}

static void add_object(Dwarf_Die *type, const char *name, const struct object *object,
		       const struct call_state *state, struct values *out)
{
	if (object->size)
		type_read(type, name, object->bytes, object->size, &state->memory, out);
	else
		values_add(out, (struct value){.kind = VALUE_UNKNOWN, .name = name});
}

static void add_argument(const struct callee *callee, Dwarf_Die *parameter,
			 struct allotment *allotment, struct values *out)
{
	Dwarf_Die type;
	struct object passed = {0};
	struct object located = {0};
	if (type_of(parameter, &type)) {
		struct abi_passing passing = type_passing(&type);
		take_argument(allotment, passing, &passed);
		/* A caller may leave anything in an argument that it knows to be unused. */
		if (!dwarf_hasattr(parameter, DW_AT_location))
			passed.size = 0;
		if (passing.words[0] != ABI_REFERENCE && (!passed.size || passing.size <= WORD))
			locate(callee, parameter, passing.size, allotment->state->registers,
			       &located);
		if (callee->promotes && passing.words[0] == ABI_SSE && passing.size < WORD &&
		    !type_is_record(&type))
			passed.size = located.size = 0;
	} else {
		allotment->is_lost = true;
	}
	add_object(&type, dwarf_diename(parameter), located.size ? &located : &passed,
		   allotment->state, out);
}

struct parameters {
	Dwarf_Die items[PARAMETERS_MAX];
	uint32_t count;
	bool go_on;
};

static void list_parameters(Dwarf_Die *parent, bool in_pack, struct parameters *out)
{
	Dwarf_Die die;
	for (int end = dwarf_child(parent, &die); !end; end = dwarf_siblingof(&die, &die)) {
		int tag = dwarf_tag(&die);
		if (tag == DW_TAG_GNU_formal_parameter_pack && !in_pack)
			list_parameters(&die, true, out);
		else if (tag == DW_TAG_formal_parameter && out->count < PARAMETERS_MAX)
			out->items[out->count++] = die;
		else if (tag == DW_TAG_formal_parameter || tag == DW_TAG_unspecified_parameters)
			out->go_on = true;
	}
}

static Dwarf_Off declared_at(const void *parameter)
{
	Dwarf_Attribute attribute;
	Dwarf_Die die = *(const Dwarf_Die *)parameter;
	dwarf_formref_die(dwarf_attr(&die, DW_AT_abstract_origin, &attribute), &die);
	return dwarf_dieoffset(&die);
}

static int compare_declarations(const void *left, const void *right)
{
	return COMPARE(declared_at(left), declared_at(right));
}

static void add_arguments(struct callee *callee, const struct call_state *state, struct values *out)
{
	struct allotment allotment = {state, integer_arguments, ARRAY_LENGTH(integer_arguments),
				      .is_lost = !callee->keeps_arguments};
	Dwarf_Die result;
	enum abi_class class =
		type_of(&callee->die, &result) ? type_passing(&result).words[0] : ABI_NONE;
	allotment.is_lost |= class == ABI_UNKNOWN;
	if (class == ABI_MEMORY || class == ABI_REFERENCE) {
		allotment.integers++;
		allotment.integers_left--;
	}

	struct parameters parameters = {0};
	list_parameters(&callee->die, false, &parameters);
	/* A clone lists the parameters that it lost last. */
	if (!callee->keeps_arguments)
		qsort(parameters.items, parameters.count, sizeof(Dwarf_Die), compare_declarations);
	values_add(out, (struct value){VALUE_STRUCT, .members = parameters.count,
				       .is_cut = parameters.go_on});
	for (size_t i = 0; i < parameters.count; i++)
		add_argument(callee, &parameters.items[i], &allotment, out);
}

void call_arguments(struct symbols *symbols, const struct symbol_function *function,
		    const struct call_state *state, struct values *out)
{
	struct callee callee;
	if (lock_callee(symbols, function, &callee))
		add_arguments(&callee, state, out);
	symbols_unlock(symbols, function->module);
}

static void add_result(const struct callee *callee, Dwarf_Die *type, const struct call_state *state,
		       struct values *out)
{
	struct allotment allotment = {state, integer_results, ARRAY_LENGTH(integer_results),
				      .is_lost = false};
	struct abi_passing passing = type_passing(type);
	struct object object = {0};
	enum abi_class class = callee->keeps_result ? passing.words[0] : ABI_UNKNOWN;
	if (class == ABI_MEMORY || class == ABI_REFERENCE) {
		load(state, state->registers->general[TRAIL_RAX], passing.size, &object);
	} else if (class == ABI_X87) {
		memcpy(object.bytes, state->registers->x87[0], sizeof(state->registers->x87[0]));
		object.size = passing.size;
	} else if (class != ABI_UNKNOWN) {
		take_registers(&allotment, &passing, &object);
	}
	add_object(type, NULL, &object, state, out);
}

void call_result(struct symbols *symbols, const struct symbol_function *function,
		 const struct call_state *state, struct values *out)
{
	struct callee callee;
	Dwarf_Die type;
	if (!lock_callee(symbols, function, &callee))
		values_add(out, (struct value){VALUE_RAW, "rax",
					       .bits = state->registers->general[TRAIL_RAX]});
	else if (type_of(&callee.die, &type))
		add_result(&callee, &type, state, out);
	symbols_unlock(symbols, function->module);
}
