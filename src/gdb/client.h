/* The GDB at the other end, as a target sees it. Each function accepts NULL, for nobody. */
#ifndef GDB_CLIENT_H
#define GDB_CLIENT_H

#include "rsp/connection.h"

typedef void gdb_notice_fn(const char *message);

struct gdb_client {
	struct rsp_connection connection;
	gdb_notice_fn *notice; /* may be NULL */
	bool sees_notices;
	bool is_awaited;      /* it has yet to connect, so the connection's input is the listener */
	bool takes_output;    /* it waits for a stop or a monitor command's end */
	bool yields;	      /* in non-stop mode: any packet interrupts */
	bool has_interrupted; /* during this packet */
	bool is_probed;	      /* during this packet, by client_keep_waiting() */
	int64_t last_reassured; /* by client_keep_waiting(), in half seconds */

	/* From its qSupported. */
	bool is_gdb_itself; /* LLDB and others speak the protocol too */
	bool has_xml;
	bool has_multiprocess;
	bool has_swbreak;
	bool has_hwbreak;
	bool has_fork_events;
	bool has_vfork_events;
	bool has_exec_events;
	bool has_no_resumed;
};

/* Whether the user pressed Ctrl-C during this packet, or GDB is gone. It costs a system call. */
bool client_interrupted(struct gdb_client *client);

/* Readable when client_interrupted() is worth asking again; -1 for nobody. */
int client_descriptor(const struct gdb_client *client);

/* Call it often during a slow packet that takes output, or GDB gives up after two seconds. Not
 * during a resumption. */
void client_keep_waiting(struct gdb_client *client);

/* After Ctrl-C, GDB abandons a slow packet at its next output, and tells nobody. It would take
 * anything more for the reply to its next packet. This waits until it is known which it did. */
bool client_still_waits(struct gdb_client *client);

/* One line, with its control characters escaped. It goes to GDB's console if the protocol allows
 * that now, and otherwise to the server's standard error. */
PRINTF_LIKE(2, 3) void client_print(struct gdb_client *client, const char *format, ...);

/* Like client_print(), for why the reply that follows is an error: GDB shows it at any packet. */
void client_explain(struct gdb_client *client, const char *message);

#endif
