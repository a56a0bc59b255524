/* The life of a server, and what it shares with its relatives. */
#include "record/server.h"

#include <sys/eventfd.h>

#include "base/cleanup.h"
#include "engine/bell.h"
#include "trail/lock.h"

#define STACK_BYTES ((size_t)512 << 10)
#define RING_PATIENCE_MICROSECONDS 100000

static struct stream new_stream(struct recording *recording)
{
	return (struct stream){.store = recording->store,
			       .pool = &recording->pool,
			       .timed = recording->settings.logs_stamps,
			       .id = ++recording->stream_count,
			       .first = 1};
}

static struct trail_event start_event(const struct log_reader *parent, enum trail_origin origin)
{
	return (struct trail_event){
		.kind = TRAIL_EVENT_START,
		.start = {origin, stream_position(parent->stream), parent->task.ids.pid}};
}

void server_add_lost_child(struct log_reader *parent, struct record_task task)
{
	struct server *server = server_of(parent);
	struct stream stream = new_stream(server->recording);
	struct trail_event start = start_event(
		parent, task.pid == parent->task.ids.pid ? TRAIL_ORIGIN_THREAD : TRAIL_ORIGIN_FORK);
	struct trail_event context = {.kind = TRAIL_EVENT_CONTEXT,
				      .context = {task.pid, task.tid, TRAIL_PRIVILEGE_USER}};
	stream.time = stream.start_time = parent->stream->time;
	stream_add_event(&stream, &start);
	stream_add_event(&stream, &context);
	stream_add_gap(&stream, TRAIL_GAP_UNTRACED,
		       "it got no shared memory: see the sysctl kernel.shmmni, and IPC namespaces");
	stream_close(&stream);
}

void server_disown_offspring(struct server *server)
{
	if (!server->offspring)
		return;
	server->offspring->requester = NULL;
	bell_ring(&server->offspring->segment.channel->recorder_bell);
	server->offspring = NULL;
}

static void join(struct server *server, struct server *requester, uid_t owner)
{
	struct recording *recording = server->recording;
	HOLD_LOCK(&recording->lock);
	server->next = recording->servers;
	if (server->next)
		server->next->previous = server;
	recording->servers = server;
	recording->server_count++;
	server->process->users++;
	server->process->undrained++;
	server->space->users++;
	server->reader.task.ordinal = ++server->process->thread_count;
	server->flushes_done = recording->flushes_wanted;
	server->is_paused = requester && requester->is_paused;
	if (server->is_paused)
		server->segment.channel->settings.logs_state = false;
	gate_init(&server->reader.gate, recording->is_on && !server->is_paused);
	server->segment.channel->armed = recording_armed(recording);
	server->segment.channel->leave = recording->detaching;
	server_link_to_debugger(server, requester, owner);
	if (requester) {
		server_disown_offspring(requester);
		requester->offspring = server;
		requester->exec_result = EXEC_RESULT_PENDING;
		server->requester = requester;
	}
}

/* Returns its process, for the caller to free, if it was the last there. */
static struct process *leave_family(struct server *server)
{
	HOLD_LOCK(&server->recording->lock);
	if (server->requester)
		server->requester->offspring = NULL;
	struct process *process = TAKE(server->process);
	recording_note_leaver(server->recording, process);
	/* Its home can't go before it has taken the lock. */
	struct channel *home = server->space->home;
	if (--server->space->users == 0)
		bell_ring(&home->recorder_bell);
	return --process->users == 0 ? process : NULL;
}

static void add_costs(const struct server *server, uint64_t lifetime)
{
	struct runtime_costs own = server->segment.channel->costs;
	struct record_costs *costs = &server->recording->costs;
	uint64_t explained = own.starting + own.translating + own.calling + own.waiting;
	HOLD_LOCK(&server->recording->lock);
	costs->starting += own.starting;
	costs->translating += own.translating;
	costs->calling += own.calling;
	costs->waiting += own.waiting;
	costs->executing += lifetime > explained ? lifetime - explained : 0;
	costs->blocks += own.blocks;
	costs->calls += own.calls;
}

static void destroy(struct server *server)
{
	struct recording *recording = server->recording;
	pthread_mutex_lock(&recording->lock);
	*(server->previous ? &server->previous->next : &recording->servers) = server->next;
	if (server->next)
		server->next->previous = server->previous;
	if (--recording->server_count == 0)
		eventfd_write(recording->wake_main, 1);
	pthread_mutex_unlock(&recording->lock);
	segment_destroy(&server->segment);
	gate_release(&server->reader.gate);
	free(server->spans);
	free(server);
}

/* The other threads of its address space go on writing to its code ring. */
static void keep_ring_drained(struct server *server)
{
	struct bell *bell = &server->segment.channel->recorder_bell;
	for (;;) {
		uint32_t seen = bell_read(bell);
		if (!server->own_space.users)
			return;
		if (server->own_space.id)
			space_drain_if_filling(&server->own_space);
		bell_wait(bell, seen, RING_PATIENCE_MICROSECONDS);
	}
}

/* The requester waits for this, and touches its stream no more if the exec worked. */
static void report_exec(struct server *server, bool started)
{
	HOLD_LOCK(&server->recording->lock);
	struct server *requester = server->requester;
	if (started) {
		server->stream = requester->stream;
		server->stream.block_base = 0;
		server->reader.in_filtered_gap = requester->reader.in_filtered_gap;
		requester->process->was_replaced = true;
	}
	requester->exec_result = started ? EXEC_RESULT_STARTED : EXEC_RESULT_FAILED;
	requester->offspring = server->requester = NULL;
	pthread_cond_broadcast(&server->recording->changed);
}

static void serve(struct server *server)
{
	if (server->space == &server->own_space) {
		space_start(server->space);
		store_enter_space(server->recording->store, server->stream.id, server->space->id);
	}
	server->stream.space = server->space;
	stream_leave_state(&server->stream);
	server_serve(server);
	server->recording->triggers.reached |= server->segment.channel->reached;
	add_costs(server, server->reader.latest_time - server->reader.first_time);
}

static void *run(void *argument)
{
	struct server *server = argument;
	segment_hold(&server->segment);
	sem_post(&server->ready);

	bool started = server_await_start(server);
	if (server->follows_exec)
		report_exec(server, started);
	if (started) {
		serve(server);
	} else {
		server_mark_drained(server);
		if (!server->follows_exec)
			store_end_stream(server->recording->store, server->stream.id);
	}
	AUTO_FREE struct process *ended = leave_family(server);
	if (ended)
		recording_note_end_of_process(server->recording, ended, ended->last_stream);
	keep_ring_drained(server);
	if (server->space == &server->own_space)
		space_finish(server->space);
	segment_let_go(&server->segment);
	destroy(server);
	return NULL;
}

static void prepare(struct server *server, struct server *requester, enum request_kind kind)
{
	struct recording *recording = server->recording;
	struct channel *channel = server->segment.channel;
	server->reader = (struct log_reader){
		.channel = channel,
		.stream = &server->stream,
		.epoch = recording->epoch,
		.discards = recording->options->level >= RECORD_LEVEL_LOG,
		.listener = &server_listener,
		.files = recording->settings.logs_state ? &recording->files : NULL,
		.filter = &recording->filter};
	server->follows_exec = requester && kind == REQUEST_EXEC;
	if (!server->follows_exec)
		server->stream = new_stream(recording);
	bool is_attaching =
		kind == REQUEST_ATTACHED_THREAD || (!requester && recording->options->pid);
	if (!requester || is_attaching)
		server->reader.start = (struct trail_event){
			.kind = TRAIL_EVENT_START,
			.start.origin = is_attaching ? TRAIL_ORIGIN_ATTACH : TRAIL_ORIGIN_LAUNCH};
	else if (kind != REQUEST_EXEC)
		server->reader.start =
			start_event(&requester->reader, kind == REQUEST_THREAD ? TRAIL_ORIGIN_THREAD
									       : TRAIL_ORIGIN_FORK);
	if (requester)
		server->reader.task = requester->reader.task;
	else
		channel->state = CHANNEL_CLAIMED;

	if (server->follows_exec) {
		server->process->lineage = requester->process->lineage;
		server->process->parent_lineage = requester->process->parent_lineage;
	} else if (!server->process->lineage) {
		server->process->lineage = server->stream.id;
		server->process->parent_lineage = requester ? requester->process->lineage : 0;
	}
	if (kind == REQUEST_EXEC) {
		channel->settings = recording->settings;
		server->process->is_first = !requester || requester->process->is_first;
		server->process->is_launched =
			server->process->is_first && !recording->options->pid;
	} else if (requester) {
		store_enter_space(recording->store, server->stream.id, requester->space->id);
	}
	server->space = &server->own_space;
	if (requester && kind != REQUEST_FORK && kind != REQUEST_EXEC)
		server->space = requester->space;
	else
		space_prepare(server->space, recording->store, channel,
			      requester && kind == REQUEST_FORK ? requester->space : NULL);
	if (!requester && is_attaching)
		server->space->anonymous.file.since =
			perf_map_file_process_start((uint32_t)recording->options->pid);
	server->own_space.filter = recording->module_filter;
	if (requester && (kind == REQUEST_FORK || kind == REQUEST_SHARING_PROCESS))
		server->stream.sieve.hidden = requester->stream.sieve.hidden;
	sem_init(&server->ready, 0, 0);
}

static int start_thread(struct server *server)
{
	pthread_attr_t attributes;
	pthread_t thread;
	pthread_attr_init(&attributes);
	pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
	pthread_attr_setstacksize(&attributes, STACK_BYTES);
	/* It takes the lock before it can end, so its semaphore outlasts the wait. */
	HOLD_LOCK(&server->recording->lock);
	int failure = pthread_create(&thread, &attributes, run, server);
	pthread_attr_destroy(&attributes);
	while (!failure && sem_wait(&server->ready) < 0)
		;
	return failure;
}

struct trail_error *server_start(struct recording *recording, struct server *requester,
				 enum request_kind kind, uid_t owner, struct segment *out)
{
	bool is_thread = requester && (kind == REQUEST_THREAD || kind == REQUEST_ATTACHED_THREAD);
	AUTO_FREE struct server *allocated = calloc(1, sizeof(*allocated));
	AUTO_FREE struct process *process = is_thread ? NULL : calloc(1, sizeof(*process));
	if (!allocated || (!is_thread && !process))
		return error_no_memory();
	struct segment segment;
	struct trail_error *err = segment_create(recording->identity, owner, &segment);
	if (err)
		return err;

	struct server *server = TAKE(allocated);
	server->recording = recording;
	server->segment = segment;
	server->process = is_thread ? requester->process : TAKE(process);
	prepare(server, requester, kind);
	join(server, requester, owner);
	int failure = start_thread(server);
	if (failure) {
		server_mark_drained(server);
		if (!server->follows_exec)
			store_end_stream(recording->store, server->stream.id);
		free(leave_family(server));
		destroy(server);
		return error_system(failure, "can't start a thread");
	}
	*out = segment;
	return NULL;
}

void servers_hurry(struct recording *recording, const struct process *process)
{
	for (struct server *server = recording->servers; server; server = server->next) {
		if (process && (server->process != process || server->end_is_near))
			continue;
		server->end_is_near |= process != NULL;
		bell_ring(&server->segment.channel->recorder_bell);
	}
}
