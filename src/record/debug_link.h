/* What a recording and its debugger know of each other: see debuggee.h. Each function accepts a
 * recording that has no debugger. */
#ifndef RECORD_DEBUG_LINK_H
#define RECORD_DEBUG_LINK_H

#include <signal.h>
#include <sys/types.h>

#include "engine/debug_protocol.h"

#define FIRST_LINEAGE 1

struct process;
struct recording;
struct server;

struct debugged_process {
	struct debugged_process *next;
	uint32_t lineage;
	pid_t pid; /* 0 until the first has been launched, or attached to */
	bool has_ended;
	bool is_released; /* killed, or only recorded from now on */
	int wait_status;
};

struct debug_link {
	struct debug_area *area;
	int area_number;
	uid_t owner; /* of the program, who must be able to attach it */
	bool shares_terminal;
	bool takes_stdio;
	sigset_t mask;		       /* the caller's, for the program */
	char *path;		       /* the trail's, once there is one */
	struct debugged_process first; /* and the rest after it; under the recording's lock */
	_Atomic bool has_left;	       /* every process */
	_Atomic bool is_pausing;       /* so an end of the state is no news */
	_Atomic int end_signal;	       /* that the recorder was told to die of */
};

/* Whenever a thread or process begins or ends. */
void recording_wake_debugger(struct recording *recording);

/* Once the first process has a pid. */
void recording_give_to_debugger(struct recording *recording, pid_t pid);

/* Whether any process is. */
bool recording_is_debugged(struct recording *recording);

/* Kills the debugged processes. Returns whether the first was among them. */
bool recording_kill_debugged(struct recording *recording);

/* The rest need the recording's lock. */

/* A new thread is debugged if its creator is, and so is a new program. The runtime decides on a
 * new process. `owner` is the user that it runs as. */
void server_link_to_debugger(struct server *server, const struct server *requester, uid_t owner);

/* Once a server has left that process. */
void recording_note_leaver(struct recording *recording, const struct process *process);

void recording_end_debugged(struct recording *recording, uint32_t lineage, int wait_status);

bool recording_has_lineage(const struct recording *recording, uint32_t lineage);

/* Lets a parked thread run. */
void server_release_thread(struct server *server);

/* A child parks at birth. If its parent will never report it, this lets it go. */
void recording_release_strays(struct recording *recording, uint32_t parent_lineage);

#endif
