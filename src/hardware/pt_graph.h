/* One thread's map of the traced code, which grows as the trace reaches new places.
 *
 * A node is the instructions from some address up to the first that changes the flow. A path is
 * what some TNT bits do from a node: the runs that they complete, the calls that they leave open,
 * and the node that they end at. Paths are cached, so a TNT byte mostly costs one cache line. */
#ifndef HARDWARE_PT_GRAPH_H
#define HARDWARE_PT_GRAPH_H

#include "hardware/code_store.h"
#include "hardware/pt_instruction.h"

#define PT_PATH_BITS_MAX 6u
/* With a path's bits: after them, it goes through the near indirect branch or return of a TIP. */
#define PT_THEN_TIP (2u << PT_PATH_BITS_MAX)

#define PT_PATH_WORDS 8u
#define PT_PATH_CALLS 3u

/* A node is named by its index, shifted to make room for bits and then hashed in a way that can be
 * undone. A path's key is then one addition away. 0 is no node. */
#define PT_NAME_SHIFT (PT_PATH_BITS_MAX + 2)
#define PT_NAME_FACTOR 0x9e3779b1u
#define PT_NAME_INVERSE 0x0e8b2f51u

struct pt_node {
	uint64_t address;
	const struct code_block *block; /* NULL until pt_graph_resolve() finds it */
	uint32_t view;
	uint32_t word;	/* the run that ends with its last instruction */
	uint32_t taken; /* these two are 0 until they are asked for */
	uint32_t after;
	uint32_t searched; /* the round in which its code was found missing */
	uint8_t first;	   /* above 0 after a branch that was not taken: the run goes on */
	uint8_t kind;	   /* of its last instruction; below PT_JUMP if only the block ends */
	uint16_t last;	   /* that instruction's offset in the block */
};

/* It ends after the last bit or TIP that it takes. If it can take none, `rest` is all. */
struct pt_path {
	_Alignas(16) uint32_t key;
	uint32_t next;
	uint16_t instructions;
	uint16_t reach; /* the instructions up to its first decision */
	uint8_t word_count;
	uint8_t call_count;
	uint8_t rest;
	uint8_t ending;
	/* With no calls, the words may take their place. */
	union {
		uint32_t words[PT_PATH_WORDS + PT_PATH_CALLS];
		struct {
			uint32_t first_words[PT_PATH_WORDS];
			uint32_t calls[PT_PATH_CALLS];
		};
	};
	uint32_t later; /* the key of the path that came two after it last time, to prefetch */
};

enum pt_path_ending {
	PT_PATH_WHOLE,
	PT_PATH_PARTIAL,
	PT_PATH_RETURNS, /* to a call from before it, which stands for `next` */
};

#define PT_PATH_BYTES_MIN (2u << 20)

/* A cache: a path takes the place of any other with the same slot. */
struct pt_paths {
	struct pt_path *slots;
	size_t mask; /* of a slot's offset in bytes */
};

struct pt_slot {
	uint64_t address;
	uint32_t view;
	uint32_t node;
};

struct pt_view {
	struct code_view code;
	enum trail_isa isa;
};

#define PT_RECENT_VIEWS 1024u

struct pt_graph {
	struct code_store *store;
	struct trail_error *failure;
	uint32_t round; /* missing code is looked for once in each */
	struct pt_paths paths;
	size_t evictions; /* of paths, since their cache last grew */
	struct pt_path uncached;
	struct pt_slot *slots; /* the nodes that start a block */
	unsigned slot_shift;
	size_t slots_used;
	struct pt_node *nodes;
	size_t node_count;
	size_t node_capacity;
	struct pt_view *views;
	size_t view_count;
	size_t view_capacity;
	uint32_t recent_views[PT_RECENT_VIEWS];
};

/* Release it even if this fails. */
struct trail_error *pt_graph_init(struct pt_graph *graph, struct code_store *store);
void pt_graph_release(struct pt_graph *graph);

/* Makes the cache of paths larger once evictions have cost more than that would. */
void pt_graph_grow_paths(struct pt_graph *graph);

/* Once it is, clear it, which ends all names and views. */
bool pt_graph_is_large(const struct pt_graph *graph);
void pt_graph_clear(struct pt_graph *graph);

uint32_t pt_graph_view(struct pt_graph *graph, struct code_view code, enum trail_isa isa);

/* These give 0 once the graph has failed. Each may move the nodes. */
uint32_t pt_graph_node(struct pt_graph *graph, uint32_t view, uint64_t address);
uint32_t pt_graph_taken(struct pt_graph *graph, uint32_t name);
uint32_t pt_graph_after(struct pt_graph *graph, uint32_t name);

/* False if its code is missing. */
bool pt_graph_resolve(struct pt_graph *graph, uint32_t name);

struct pt_path *pt_graph_trace_path(struct pt_graph *graph, uint32_t name, unsigned bits);

static inline struct pt_node *pt_node_of(const struct pt_graph *graph, uint32_t name)
{
	return &graph->nodes[name * PT_NAME_INVERSE >> PT_NAME_SHIFT];
}

/* Of a resolved node: whether its run ends even if the branch is not taken. */
static inline bool pt_node_ends_block(const struct pt_node *node)
{
	return (node->word & 0xff) == node->block->facts.count;
}

static inline uint64_t pt_node_last_address(const struct pt_node *node)
{
	return node->block->facts.address + node->last;
}

static inline uint64_t pt_node_end(const struct pt_node *node)
{
	return pt_node_last_address(node) + node->block->facts.lengths[(node->word & 0xff) - 1];
}

/* Where the search for an address starts. */
static inline struct pt_slot *pt_graph_slot(const struct pt_graph *graph, uint32_t view,
					    uint64_t address)
{
	return &graph->slots[(address + ((uint64_t)view << 40)) * 0x9e3779b97f4a7c15u >>
			     graph->slot_shift];
}

/* The factor is odd, so the low byte keeps keys apart, and the rest scatters a node's paths. */
static inline uint32_t pt_path_key(uint32_t name, unsigned bits)
{
	return name + bits * (0x5bd1e9u << PT_NAME_SHIFT | 0x6d);
}

/* Each lookup waits for the one before, so it takes a mask and no shift. */
static inline struct pt_path *pt_path_slot(struct pt_paths paths, uint32_t key)
{
	return (void *)((char *)paths.slots + (key & paths.mask));
}

/* `paths` is the graph's, which a caller may keep in registers. */
static inline struct pt_path *pt_graph_path(struct pt_graph *graph, struct pt_paths paths,
					    uint32_t name, unsigned bits)
{
	uint32_t key = pt_path_key(name, bits);
	struct pt_path *path = pt_path_slot(paths, key);
	return __builtin_expect(path->key == key, 1) ? path
						     : pt_graph_trace_path(graph, name, bits);
}

#endif
