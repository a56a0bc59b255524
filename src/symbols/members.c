#include "symbols/members.h"

#include <ctype.h>
#include <dwarf.h>
#include <stdlib.h>
#include <string.h>

#include "symbols/inside.h"
#include "symbols/types.h"

#define NESTING_MAX 32

struct part {
	Dwarf_Die type;
	unsigned dimensions_used; /* of an array */
};

static bool is_placed_as(Dwarf_Die *die, const struct variable *variable)
{
	Dwarf_Attribute attribute;
	Dwarf_Op *ops;
	size_t count;
	if (dwarf_tag(die) != DW_TAG_variable || !dwarf_attr(die, DW_AT_location, &attribute) ||
	    dwarf_getlocation(&attribute, &ops, &count) != 0 ||
	    count != (variable->is_thread_local ? 2 : 1))
		return false;
	if (variable->is_thread_local)
		return ops[0].number == variable->linked &&
		       (ops[1].atom == DW_OP_form_tls_address ||
			ops[1].atom == DW_OP_GNU_push_tls_address);
	Dwarf_Attribute indexed;
	Dwarf_Addr address = ops[0].number;
	bool is_address = ops[0].atom == DW_OP_addr ||
			  (ops[0].atom == DW_OP_addrx &&
			   dwarf_getlocation_attr(&attribute, ops, &indexed) == 0 &&
			   dwarf_formaddr(&indexed, &address) == 0);
	return is_address && address == variable->linked;
}

/* NOLINTNEXTLINE(misc-no-recursion): the depth is bounded */
static bool find_in_scope(Dwarf_Die *scope, const struct variable *variable, unsigned depth,
			  Dwarf_Die *type)
{
	Dwarf_Die die;
	for (int end = dwarf_child(scope, &die); !end; end = dwarf_siblingof(&die, &die)) {
		int tag = dwarf_tag(&die);
		if (is_placed_as(&die, variable))
			return type_of(&die, type);
		if ((tag == DW_TAG_namespace || tag == DW_TAG_subprogram ||
		     tag == DW_TAG_lexical_block) &&
		    depth < NESTING_MAX && find_in_scope(&die, variable, depth + 1, type))
			return true;
	}
	return false;
}

static bool find_type(Dwarf *dwarf, const struct variable *variable, Dwarf_Die *type)
{
	Dwarf_Die die;
	for (Dwarf_CU *unit = NULL;
	     dwarf_get_units(dwarf, unit, &unit, NULL, NULL, &die, NULL) == 0;) {
		if (find_in_scope(&die, variable, 0, type))
			return true;
	}
	return false;
}

/* It looks inside bases and nameless members too.
 * NOLINTNEXTLINE(misc-no-recursion): the depth is bounded */
static bool find_member(Dwarf_Die *record, const char *name, size_t length, unsigned depth,
			struct type_member *out)
{
	Dwarf_Die die;
	for (int end = dwarf_child(record, &die); !end; end = dwarf_siblingof(&die, &die)) {
		struct type_member member;
		const char *own = dwarf_diename(&die);
		if (!type_member(&die, &member) || member.bit_offset == UINT64_MAX)
			continue;
		if (own && strlen(own) == length && memcmp(own, name, length) == 0) {
			*out = member;
			return true;
		}
		if (!own && depth < NESTING_MAX &&
		    find_member(&member.type, name, length, depth + 1, out)) {
			out->bit_offset += member.bit_offset;
			return true;
		}
	}
	return false;
}

static struct trail_error *complain(const char *problem, const char *rest)
{
	return error_new(TRAIL_ERROR_ARGUMENT, "can't follow '%s': %s", rest, problem);
}

static struct trail_error *follow_pointer(struct part *part, const char *rest,
					  struct member_walk *walk)
{
	Dwarf_Die pointer = part->type;
	if (dwarf_tag(&pointer) != DW_TAG_pointer_type || !type_of(&pointer, &part->type))
		return complain("what comes before is not a pointer to a known type", rest);
	walk->size = type_size(&part->type);
	return walk->read_pointer(walk->context, walk->address, &walk->address);
}

static struct trail_error *take_member(struct part *part, const char **path,
				       struct member_walk *walk)
{
	const char *name = *path + (**path == '.' ? 1 : 2);
	size_t length = strcspn(name, ".[-");
	struct type_member member;
	struct trail_error *err = **path == '.' ? NULL : follow_pointer(part, *path, walk);
	if (err)
		return err;
	if (!type_is_record(&part->type))
		return complain("what comes before is not a struct or a union", *path);
	if (!find_member(&part->type, name, length, 0, &member))
		return complain("there is no such member", *path);
	*part = (struct part){member.type, 0};
	walk->address += member.bit_offset / 8;
	walk->size = member.bit_size ? (member.bit_offset % 8 + member.bit_size + 7) / 8
				     : type_size(&member.type);
	*path = name + length;
	return NULL;
}

/* One type has all of an array's dimensions. */
static void enter_dimension(struct part *part, uint64_t *size)
{
	Dwarf_Die element = part->type, range;
	unsigned dimensions = 0;
	*size = type_of(&part->type, &element) ? type_size(&element) : 0;
	for (int end = dwarf_child(&part->type, &range); !end;
	     end = dwarf_siblingof(&range, &range)) {
		if (dimensions++ > part->dimensions_used)
			*size *= die_number(&range, DW_AT_count,
					    die_number(&range, DW_AT_upper_bound, UINT64_MAX) + 1);
	}
	if (++part->dimensions_used >= dimensions)
		*part = (struct part){element, 0};
}

static struct trail_error *take_element(struct part *part, const char **path,
					struct member_walk *walk)
{
	char *end;
	uint64_t index = strtoull(*path + 1, &end, 10);
	struct trail_error *err = NULL;
	if (!isdigit((unsigned char)(*path)[1]) || *end != ']')
		return complain("an index must be a decimal number", *path);
	if (dwarf_tag(&part->type) == DW_TAG_array_type)
		enter_dimension(part, &walk->size);
	else
		err = follow_pointer(part, *path, walk);
	if (err || !walk->size)
		return err ? err : complain("the size of an element is unknown", *path);
	walk->address += index * walk->size;
	*path = end + 1;
	return NULL;
}

struct trail_error *member_find(struct symbols *symbols, const struct variable *variable,
				const char *path, struct member_walk *walk)
{
	struct part part = {0};
	uint64_t unused;
	struct trail_error *err = NULL;
	struct source *source = symbols_lock_source(symbols, variable->module, 0, &unused);
	if (!source || !find_type(source_dwarf(source), variable, &part.type))
		err = error_new(
			TRAIL_ERROR_ARGUMENT,
			"%s has no type in DWARF; build with -g, or give an offset, as in %s+16:8",
			variable->symbol, variable->symbol);
	while (!err && *path) {
		if (*path == '[')
			err = take_element(&part, &path, walk);
		else if (*path == '.' || strncmp(path, "->", 2) == 0)
			err = take_member(&part, &path, walk);
		else
			err = complain("expected .name, ->name or [N]", path);
	}
	symbols_unlock(symbols, variable->module);
	return err;
}
