#include "record/debug_link.h"

#include <sys/wait.h>

#include "engine/bell.h"
#include "record/server.h"
#include "trail/lock.h"

static struct debugged_process *first_debugged(const struct recording *recording)
{
	return recording->debugger ? &recording->debugger->first : NULL;
}

static struct debugged_process *find_debugged(const struct recording *recording, uint32_t lineage)
{
	struct debugged_process *process = first_debugged(recording);
	while (process && process->lineage != lineage)
		process = process->next;
	return process;
}

static bool is_held(const struct debugged_process *process)
{
	return !process->has_ended && !process->is_released;
}

void recording_wake_debugger(struct recording *recording)
{
	if (recording->debugger)
		bell_ring(&recording->debugger->area->debugger_bell);
}

void recording_give_to_debugger(struct recording *recording, pid_t pid)
{
	HOLD_LOCK(&recording->lock);
	if (recording->debugger)
		recording->debugger->first.pid = pid;
	recording_wake_debugger(recording);
}

bool recording_is_debugged(struct recording *recording)
{
	HOLD_LOCK(&recording->lock);
	const struct debugged_process *process = first_debugged(recording);
	while (process && !is_held(process))
		process = process->next;
	return process != NULL;
}

bool recording_kill_debugged(struct recording *recording)
{
	HOLD_LOCK(&recording->lock);
	const struct debugged_process *first = first_debugged(recording);
	for (const struct debugged_process *process = first; process; process = process->next) {
		if (is_held(process) && process->pid)
			kill(process->pid, SIGKILL);
	}
	return first && is_held(first);
}

void server_link_to_debugger(struct server *server, const struct server *requester, uid_t owner)
{
	struct debug_mailbox *mailbox = &server->segment.channel->debug;
	if (!server->recording->debugger)
		return;
	mailbox->lineage = server->process->lineage;
	mailbox->is_debugged = !requester;
	if (!requester || requester->process->lineage != server->process->lineage)
		return;
	struct debug_mailbox *creator = &requester->segment.channel->debug;
	/* Another user's program could not attach the area. */
	if (owner != server->recording->debugger->owner)
		creator->is_debugged_after_exec = false;
	mailbox->is_newborn = server->follows_exec && creator->is_debugged_after_exec;
	mailbox->is_debugged = creator->is_debugged || mailbox->is_newborn;
}

bool recording_has_lineage(const struct recording *recording, uint32_t lineage)
{
	const struct server *server = recording->servers;
	while (server && !(server->process && server->process->lineage == lineage))
		server = server->next;
	return server != NULL;
}

/* A launched process's end is known from waiting for it. */
void recording_note_leaver(struct recording *recording, const struct process *process)
{
	struct debugged_process *debugged = find_debugged(recording, process->lineage);
	recording_wake_debugger(recording);
	if (!debugged || process->is_launched)
		return;
	if (process->has_exited)
		debugged->wait_status = W_EXITCODE(process->exit.code, process->exit.signal);
	if (recording_has_lineage(recording, process->lineage))
		return;
	if (process->went_native && !process->has_exited && !recording->detaching)
		recording->options->notify("the process has left the recording, and runs on");
	recording_end_debugged(recording, process->lineage, debugged->wait_status);
}

void recording_end_debugged(struct recording *recording, uint32_t lineage, int wait_status)
{
	struct debugged_process *debugged = find_debugged(recording, lineage);
	if (!debugged)
		return;
	debugged->has_ended = true;
	debugged->wait_status = wait_status;
	recording_release_strays(recording, lineage);
	recording_wake_debugger(recording);
}

void server_release_thread(struct server *server)
{
	struct debug_mailbox *mailbox = &server->segment.channel->debug;
	server->is_held = server->is_reported = server->is_kicked = server->stays = false;
	SHARED_STORE(mailbox->is_parked, 0);
	bell_ring(&mailbox->bell);
}

void recording_release_strays(struct recording *recording, uint32_t parent_lineage)
{
	for (struct server *server = recording->servers; server; server = server->next) {
		struct debug_mailbox *mailbox = &server->segment.channel->debug;
		if (!server->process || server->process->parent_lineage != parent_lineage ||
		    find_debugged(recording, server->process->lineage))
			continue;
		SHARED_STORE(mailbox->is_debugged_after_exec, 0);
		SHARED_STORE(mailbox->is_debugged, 0);
		server_release_thread(server);
	}
}
