#include "hardware/pt_graph.h"

#include <string.h>
#include <sys/mman.h>

#include "base/array.h"
#include "base/huge_pages.h"
#include "hardware/pt_packet.h"

#define PATH_BYTES_MAX (32u << 20)
#define FIRST_SLOT_BITS 12
#define NODES_LARGE (1u << 21)
#define NODES_MAX (1u << (32 - PT_NAME_SHIFT))
#define VIEWS_LARGE (1u << 16)

_Static_assert(sizeof(struct pt_path) == 64, "a path is one cache line");
_Static_assert((PT_NAME_FACTOR * PT_NAME_INVERSE) == 1, "a name gives its index back");

/* Zeroed, and in huge pages if it is large: these tables are read all over. */
static void *map_table(size_t size)
{
	void *table = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (table == MAP_FAILED)
		return NULL;
	prefer_huge_pages(table, size);
	return table;
}

static size_t slot_count(const struct pt_graph *graph)
{
	return (size_t)1 << (64 - graph->slot_shift);
}

static size_t path_bytes(struct pt_paths paths)
{
	return paths.mask + sizeof(struct pt_path);
}

static struct pt_paths map_paths(size_t bytes)
{
	return (struct pt_paths){map_table(bytes), bytes - sizeof(struct pt_path)};
}

void pt_graph_grow_paths(struct pt_graph *graph)
{
	struct pt_paths old = graph->paths;
	size_t count = path_bytes(old) / sizeof(struct pt_path);
	if (graph->evictions < 2 * count || path_bytes(old) == PATH_BYTES_MAX)
		return;
	struct pt_paths larger = map_paths(4 * path_bytes(old));
	if (!larger.slots)
		return;
	for (size_t i = 0; i < count; i++)
		if (old.slots[i].key)
			*pt_path_slot(larger, old.slots[i].key) = old.slots[i];
	munmap(old.slots, path_bytes(old));
	graph->paths = larger;
	graph->evictions = 0;
}

struct trail_error *pt_graph_init(struct pt_graph *graph, struct code_store *store)
{
	*graph = (struct pt_graph){.store = store, .round = 1, .slot_shift = 64 - FIRST_SLOT_BITS};
	graph->paths = map_paths(PT_PATH_BYTES_MIN);
	graph->slots = map_table(slot_count(graph) * sizeof(*graph->slots));
	if (!graph->paths.slots || !graph->slots ||
	    !ARRAY_RESERVE(graph->nodes, graph->node_capacity, 1) ||
	    !ARRAY_RESERVE(graph->views, graph->view_capacity, 1))
		return error_no_memory();
	graph->nodes[graph->node_count++] = (struct pt_node){0};
	graph->views[graph->view_count++] = (struct pt_view){0};
	return NULL;
}

void pt_graph_release(struct pt_graph *graph)
{
	if (graph->paths.slots)
		munmap(graph->paths.slots, path_bytes(graph->paths));
	if (graph->slots)
		munmap(graph->slots, slot_count(graph) * sizeof(*graph->slots));
	free(graph->nodes);
	free(graph->views);
	trail_error_destroy(graph->failure);
}

bool pt_graph_is_large(const struct pt_graph *graph)
{
	return graph->node_count > NODES_LARGE || graph->view_count > VIEWS_LARGE;
}

void pt_graph_clear(struct pt_graph *graph)
{
	memset(graph->paths.slots, 0, path_bytes(graph->paths));
	memset(graph->slots, 0, slot_count(graph) * sizeof(*graph->slots));
	memset(graph->recent_views, 0, sizeof(graph->recent_views));
	graph->node_count = graph->view_count = 1;
	graph->slots_used = 0;
}

static uint32_t run_out(struct pt_graph *graph)
{
	if (!graph->failure)
		graph->failure = error_no_memory();
	return 0;
}

/* One that is forgotten only gets new nodes. */
uint32_t pt_graph_view(struct pt_graph *graph, struct code_view code, enum trail_isa isa)
{
	uint64_t hash =
		((uintptr_t)code.space + code.epoch.number * 16 + isa) * 0x9e3779b97f4a7c15u;
	uint32_t *pair = &graph->recent_views[(hash >> 32) % (PT_RECENT_VIEWS / 2) * 2];
	for (unsigned i = 0; i < 2; i++) {
		const struct pt_view *view = &graph->views[pair[i]];
		if (pair[i] && view->code.space == code.space && view->isa == isa &&
		    view->code.epoch.since == code.epoch.since &&
		    view->code.epoch.number == code.epoch.number)
			return pair[i];
	}
	if (!ARRAY_RESERVE(graph->views, graph->view_capacity, graph->view_count + 1))
		return run_out(graph);
	graph->views[graph->view_count] = (struct pt_view){code, isa};
	pair[1] = pair[0];
	return pair[0] = (uint32_t)graph->view_count++;
}

static uint32_t add_node(struct pt_graph *graph, struct pt_node node)
{
	if (graph->node_count == NODES_MAX ||
	    !ARRAY_RESERVE(graph->nodes, graph->node_capacity, graph->node_count + 1))
		return run_out(graph);
	graph->nodes[graph->node_count] = node;
	return ((uint32_t)graph->node_count++ << PT_NAME_SHIFT) * PT_NAME_FACTOR;
}

static struct pt_slot *find_slot(const struct pt_graph *graph, uint32_t view, uint64_t address)
{
	struct pt_slot *slot = pt_graph_slot(graph, view, address);
	while (slot->node && (slot->address != address || slot->view != view))
		slot = graph->slots +
		       (((size_t)(slot - graph->slots) + 1) & (slot_count(graph) - 1));
	return slot;
}

static bool grow_slots(struct pt_graph *graph)
{
	size_t count = slot_count(graph);
	struct pt_slot *old = graph->slots;
	struct pt_slot *larger = map_table(2 * count * sizeof(*larger));
	if (!larger)
		return false;
	graph->slots = larger;
	graph->slot_shift--;
	for (size_t i = 0; i < count; i++)
		if (old[i].node)
			*find_slot(graph, old[i].view, old[i].address) = old[i];
	munmap(old, count * sizeof(*old));
	return true;
}

uint32_t pt_graph_node(struct pt_graph *graph, uint32_t view, uint64_t address)
{
	struct pt_slot *slot = find_slot(graph, view, address);
	if (slot->node)
		return slot->node;
	if (4 * ++graph->slots_used > slot_count(graph)) {
		if (!grow_slots(graph))
			return run_out(graph);
		slot = find_slot(graph, view, address);
	}
	uint32_t name = add_node(graph, (struct pt_node){.address = address, .view = view});
	*slot = (struct pt_slot){address, view, name};
	return name;
}

static void find_last_instruction(struct pt_node *node)
{
	const struct trail_block *facts = &node->block->facts;
	unsigned offset = (unsigned)(node->address - facts->address);
	for (unsigned i = node->first;; offset += facts->lengths[i++]) {
		enum pt_kind kind = pt_instruction_kind(facts->isa, facts->bytes + offset,
							facts->lengths[i], node->block->endings[i]);
		if (kind >= PT_JUMP || i + 1 == facts->count) {
			node->kind = (uint8_t)kind;
			node->last = (uint16_t)offset;
			node->word = FLOW_WORD(node->block->number, i + 1);
			return;
		}
	}
}

bool pt_graph_resolve(struct pt_graph *graph, uint32_t name)
{
	struct pt_node *node = pt_node_of(graph, name);
	if (node->block || !name || node->searched == graph->round || graph->failure)
		return node->block;
	struct pt_view *view = &graph->views[node->view];
	graph->failure =
		code_store_find(graph->store, &view->code, view->isa, node->address, &node->block);
	node->searched = graph->round;
	if (node->block)
		find_last_instruction(node);
	return node->block;
}

uint32_t pt_graph_taken(struct pt_graph *graph, uint32_t name)
{
	const struct pt_node *node = pt_node_of(graph, name);
	if (node->taken)
		return node->taken;
	const struct trail_block *facts = &node->block->facts;
	uint64_t address = pt_node_last_address(node);
	uint64_t target = node->kind < PT_JUMP
				  ? pt_node_end(node)
				  : pt_instruction_target(facts->isa, facts->bytes + node->last,
							  pt_node_end(node) - address, address);
	uint32_t taken = pt_graph_node(graph, node->view, target);
	return pt_node_of(graph, name)->taken = taken;
}

uint32_t pt_graph_after(struct pt_graph *graph, uint32_t name)
{
	const struct pt_node *node = pt_node_of(graph, name);
	if (node->after)
		return node->after;
	uint32_t after = 0;
	if (node->kind != PT_BRANCH || pt_node_ends_block(node)) {
		after = pt_graph_node(graph, node->view, pt_node_end(node));
	} else {
		struct pt_node inner = {.address = pt_node_end(node),
					.block = node->block,
					.view = node->view,
					.first = (uint8_t)node->word};
		find_last_instruction(&inner);
		after = add_node(graph, inner);
	}
	return pt_node_of(graph, name)->after = after;
}

static void add_word(struct pt_path *path, const struct pt_node *node)
{
	path->words[path->word_count++] = node->word;
	path->instructions += node->word & 0xff;
}

/* Takes the path through the node at its end. False if the path can't hold that, or its bits don't
 * fit there. */
static bool extend(struct pt_graph *graph, struct pt_path *path)
{
	uint32_t name = path->next;
	const struct pt_node node = *pt_node_of(graph, name);
	bool has_bits = path->rest != (PT_NO_BITS | PT_THEN_TIP);
	bool calls = node.kind == PT_CALL || node.kind == PT_INDIRECT_CALL;
	unsigned room = PT_PATH_WORDS + (calls || path->call_count ? 0 : PT_PATH_CALLS);
	if (path->word_count >= room || (calls && path->call_count == PT_PATH_CALLS) ||
	    node.kind >= (has_bits ? PT_INDIRECT_JUMP : PT_FAR) ||
	    (node.kind == PT_BRANCH && !has_bits))
		return false;

	bool taken = true;
	if (has_bits && node.kind >= PT_BRANCH) {
		uint64_t rest = path->rest & ~PT_THEN_TIP;
		taken = pt_take_bit(&rest);
		path->rest = (uint8_t)(rest | (path->rest & PT_THEN_TIP));
	} else if (node.kind >= PT_BRANCH) {
		path->rest = PT_NO_BITS;
	}
	if (taken || pt_node_ends_block(&node))
		add_word(path, &node);
	if (calls)
		path->calls[path->call_count++] = pt_graph_after(graph, name);
	path->ending = path->rest == PT_NO_BITS ? PT_PATH_WHOLE : PT_PATH_PARTIAL;
	if (node.kind <= PT_BRANCH)
		path->next = taken ? pt_graph_taken(graph, name) : pt_graph_after(graph, name);
	else if (node.kind == PT_RETURN && path->call_count)
		path->next = path->calls[--path->call_count];
	else if (node.kind == PT_RETURN)
		path->ending = PT_PATH_RETURNS;
	return taken || node.kind == PT_BRANCH;
}

struct pt_path *pt_graph_trace_path(struct pt_graph *graph, uint32_t name, unsigned bits)
{
	uint32_t key = pt_path_key(name, bits);
	struct pt_path path = {
		.key = key, .next = name, .rest = (uint8_t)bits, .ending = PT_PATH_PARTIAL};
	struct pt_path *kept = pt_path_slot(graph->paths, key);
	graph->evictions += kept->key != 0;
	*kept = path;
	while (pt_graph_resolve(graph, path.next)) {
		const struct pt_node *node = pt_node_of(graph, path.next);
		bool decides = node->kind >= PT_BRANCH;
		if (decides && !path.reach)
			kept->reach = path.reach =
				(uint16_t)(path.instructions + (node->word & 0xff));
		if (!extend(graph, &path))
			return kept;
		if (decides)
			*kept = path;
		if (decides && path.ending != PT_PATH_PARTIAL)
			return kept;
	}
	/* The code may be there in a later round. */
	graph->uncached = *kept;
	kept->key = 0;
	return &graph->uncached;
}
