/* A service adds packets, qSupported features, qXfer objects and monitor commands to the server.
 *
 * To add one, write a file in src/gdb with a line that starts
 * `const struct gdb_service gdb_service_NAME`. The build finds it there. */
#ifndef GDB_SERVICE_H
#define GDB_SERVICE_H

#include "gdb/target.h"

/* One connection's state. */
struct gdb_server {
	struct target *target;
	/* If set, GDB reads registers and memory from this instead, and writes are refused. It
	 * needs only those two operations. For a selected trace frame. */
	struct target *view;
	struct gdb_client client;
	struct thread_id thread; /* the one that GDB has selected: always a particular one */
	struct stop_points points;

	/* The core's own. */
	unsigned owed_reports;	 /* resumptions that are answered with no move */
	struct thread_id runner; /* from `Hc` */
	bool sends_no_reply;	 /* to this packet */
	bool has_description;	 /* GDB has read the target's */
	bool has_inserted;	 /* a point, since the last resumption */
	bool is_non_stop;
	bool owes_interrupt; /* Ctrl-C came with or after a stop that had another reason */
	bool is_over;
};

/* `in` holds what follows the packet's name. An empty reply means "not supported". An error is sent
 * in place of the reply, as "E.message". */
typedef struct trail_error *gdb_packet_fn(struct gdb_server *server, void *state,
					  struct rsp_scanner *in, struct rsp_buffer *reply);

enum gdb_packet_flag {
	/* Send errors as "E01": for many packets GDB takes nothing else for an error. */
	PACKET_NUMERIC_ERRORS = 1 << 0,
	PACKET_PRINTS_ERRORS = 1 << 1, /* with client_print(), where GDB would drop the message */
	PACKET_TAKES_OUTPUT = 1 << 2,  /* GDB accepts console output before the reply */
	PACKET_NON_STOP = 1 << 3,      /* only in that mode, and then in place of any of its name */
};

/* A name of one letter, or one that ends with punctuation, is a prefix. Any other must be followed
 * by the packet's end or by one of `:;,`, which is skipped. The longest name wins. */
struct gdb_packet {
	const char *name;
	gdb_packet_fn *handle;
	unsigned flags;
};

/* For qXfer:NAME:read. `read` gives the whole object, unescaped. It is called for offset 0, and the
 * server hands out the pieces. Advertise it in `features`. */
struct gdb_object {
	const char *name;
	struct trail_error *(*read)(struct gdb_server *server, void *state, const char *annex,
				    struct rsp_buffer *out);
};

/* `monitor NAME ARGUMENTS`. It prints with client_print(&server->client, ...). */
struct gdb_monitor_command {
	const char *name;
	const char *usage; /* of the arguments; may be empty */
	const char *help;
	struct trail_error *(*run)(struct gdb_server *server, void *state, const char *arguments);
};

/* Any member may be 0. Each table ends with {0}. */
struct gdb_service {
	size_t state_size; /* each connection gets that many zeroed bytes, as `state` */
	void (*release)(struct gdb_server *server, void *state);
	/* Before the server waits for a packet. It returns once one has begun to arrive, or sooner.
	 */
	void (*idle)(struct gdb_server *server, void *state);
	/* Adds ";name+" for each. By then `server->client` says what GDB has. */
	void (*features)(struct gdb_server *server, void *state, struct rsp_buffer *reply);
	const struct gdb_packet *packets;
	const struct gdb_object *objects;
	const struct gdb_monitor_command *commands;
};

/* Every service, ending with NULL. */
extern const struct gdb_service *const gdb_services[];

/* For one service to reach another's. */
void *server_state(struct gdb_server *server, const struct gdb_service *service);

/* For a packet that did not parse. */
NEVER_NULL struct trail_error *server_malformed(void);

/* A part that is "any" or "all" comes as 0. */
struct thread_id server_get_thread(struct rsp_scanner *in);
void server_put_thread(const struct gdb_server *server, struct rsp_buffer *out,
		       struct thread_id thread);

/* One action of a vCont, other than `t`. */
struct resumption server_get_action(struct rsp_scanner *in);

/* exit_stop.c. Resumes the target, with the server's points. It stops a live process just before
 * its exit if the user asked for that, or has yet to look at trace frames. */
struct trail_error *server_resume(struct gdb_server *server, struct resumption how);

/* A stop reply, which selects its thread. */
void server_put_stop(struct gdb_server *server, const struct stop *stop, struct rsp_buffer *out);

/* Moves the target, and selects the thread that it stopped in. GDB still believes in the old place.
 * Either flush its caches, or set `reports`: then its next resumption, such as a `stepi`, moves
 * nothing and reports this stop, so that GDB also learns of threads and libraries. */
struct trail_error *server_go_to(struct gdb_server *server, struct trail_position position,
				 bool reports);

#endif
