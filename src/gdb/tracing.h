/* The tracepoint service's state, shared by its files.
 *
 * GDB downloads definitions, and QTStart copies them into an experiment that the target shares. A
 * live target then collects whenever it runs. One on a recording collects everything at once, but
 * still counts as running until QTStop, since GDB refuses `tstop` otherwise. */
#ifndef GDB_TRACING_H
#define GDB_TRACING_H

#include <stdlib.h>

#include "analysis/saved_frames.h"
#include "gdb/service.h"

#define TRACING_BUFFER_DEFAULT (UINT64_C(256) << 20)
#define TRACING_BUFFER_MAX ((UINT64_C(2) << 30) - (UINT64_C(1) << 20)) /* GDB counts in an int */
#define TRACING_TEXT_MAX ((size_t)2 << 20)			       /* of all definitions */
#define TRACING_NOTE_MAX 120 /* so that three fit on a line of a tfile */
#define TRACING_RANGES_MAX 256

struct action_list {
	struct rsp_buffer expressions; /* as in struct agent_actions */
	bool has_registers;
};

/* One location of a tracepoint. The Nth is the experiment's Nth, once it is installed. */
struct tracepoint {
	uint32_t number;
	uint64_t address;
	uint64_t step_count, pass_count;
	uint64_t fast_size; /* not 0 for `ftrace`, which is traced like any other */
	bool is_enabled;
	bool is_replaced;    /* by a later one with its number and address */
	bool is_inherited;   /* from an earlier GDB, and this one has not sent it back */
	bool is_sent_back;   /* so its actions are known already */
	bool is_in_stepping; /* the actions that come next are while-stepping's */
	struct rsp_buffer condition;
	struct action_list at_hit, at_step;
	struct rsp_buffer sources; /* its `tp Z` lines */
};

struct state_variable {
	struct agent_variable initial;
	char *name; /* in hex */
};

struct address_range {
	uint64_t start, end;
};

struct definitions {
	struct tracepoint *tracepoints;
	size_t tracepoint_count, tracepoint_capacity;
	struct state_variable variables[AGENT_VARIABLES_MAX];
	size_t variable_count;
	struct address_range constant[TRACING_RANGES_MAX]; /* read from the target in any frame */
	size_t constant_count;
	size_t bytes; /* received */
};

/* The frames that GDB can look at. */
struct frame_list {
	struct agent_bytes *items;
	size_t count, capacity;
	bool is_built;
	uint64_t created;	/* the experiment's count when it was */
	struct bytes_out saved; /* the frames themselves, if they are the trail's */
};

/* Where qTBuffer has got to. */
struct frame_upload {
	struct bytes_out frame; /* as in a tfile */
	uint64_t offset;	/* of that */
	size_t next;
};

struct frame_view {
	struct target target;
	struct gdb_server *server;
	const struct tracing *tracing;
	size_t selected; /* while server->view is this */
	bool is_listed;	 /* GDB knows what it holds */
};

struct tracing {
	struct definitions definitions;
	uint64_t buffer_size; /* 0 for the default */
	bool is_circular;
	bool runs_unattended; /* `set disconnected-tracing` */
	char user[TRACING_NOTE_MAX + 1], notes[TRACING_NOTE_MAX + 1];
	char stop_notes[TRACING_NOTE_MAX + 1];

	struct agent_experiment *experiment; /* the target's; NULL before QTStart */
	size_t experiment_size;
	size_t installed;		/* tracepoints in it */
	bool is_stale;			/* definitions changed after collecting from a recording */
	uint64_t frames_seen;		/* how many had been created when GDB last looked at one */
	uint64_t start_time, stop_time; /* microseconds since 1970 */

	/* Until QTinit, the frames saved in the trail stand in for an experiment. */
	bool has_looked_for_saved;
	struct frames_description saved;

	struct rsp_buffer lines; /* for qTsP and qTsV */
	size_t lines_sent;
	unsigned uploads; /* of tracepoints: GDB asks on connecting, and then only for `tsave` */
	struct frame_list frames;
	struct frame_upload upload;
	struct frame_view view;
};

/* tracing.c */

/* Whether the experiment runs, with `set disconnected-tracing on`. */
bool tracing_outlasts_gdb(struct gdb_server *server);

/* Of the experiment that this GDB has not stopped. */
bool tracing_has_unseen_frames(struct gdb_server *server);

void tracing_release_kept(struct target *target);

/* tracing_definitions.c */

gdb_packet_fn tracing_define_tracepoint, tracing_define_source, tracing_define_variable,
	tracing_define_constant, tracing_enable, tracing_disable;

void definitions_release(struct definitions *definitions);

/* Parses "NUMBER:ADDRESS". Gives NULL if there is no such tracepoint. */
struct tracepoint *definitions_find(struct definitions *definitions, struct rsp_scanner *in);

/* Adds to the experiment whatever it lacks. */
struct trail_error *tracing_install(struct tracing *tracing);

/* tracing_report.c */

gdb_packet_fn tracing_status, tracing_tracepoint_status, tracing_first_tracepoint,
	tracing_next_tracepoint, tracing_first_variable, tracing_next_variable;

/* Whether the trail's saved frames are what GDB sees. */
bool tracing_shows_saved(struct gdb_server *server, struct tracing *tracing);

/* The caller frees `out->lines`. */
struct trail_error *tracing_describe(struct gdb_server *server, struct tracing *tracing,
				     struct frames_description *out);

uint64_t tracing_now(void);

/* tracing_frames.c */

gdb_packet_fn tracing_find_frame, tracing_variable_value;
struct trail_error *tracing_frame_contents(struct gdb_server *server, void *state,
					   const char *annex, struct rsp_buffer *out);
struct trail_error *tracing_print_frame(struct gdb_server *server, void *state,
					const char *arguments);

/* Brings `tracing->frames` up to date. */
struct trail_error *tracing_list_frames(struct gdb_server *server, struct tracing *tracing);
void tracing_forget_frames(struct gdb_server *server, struct tracing *tracing);

/* `out` comes zeroed. */
struct trail_error *tracing_unpack_registers(const struct gdb_server *server,
					     const struct tracing *tracing, uint64_t key,
					     struct agent_bytes block, struct register_values *out);

/* tracing_save.c */

gdb_packet_fn tracing_upload_frames, tracing_save;

extern const struct gdb_service gdb_service_tracing;

#endif
