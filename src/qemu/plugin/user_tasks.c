/* Giving each new thread and process a log of its own. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/cleanup.h"
#include "qemu/plugin/imports.h"
#include "qemu/plugin/user.h"

enum cloning {
	CLONING_NOTHING,
	CLONING_THREAD,
	CLONING_PROCESS,
	CLONING_WAS_FORKED,
};

struct thread_start {
	void *(*function)(void *);
	void *argument;
	struct shared_log *log;
	char name[USER_NAME_BYTES];
};

static __thread enum cloning cloning;
static __thread struct shared_log *child_log;
static __thread struct shared_log *child_code;

void user_task_start(struct shared_log *log)
{
	if (log) {
		log->pid = (uint32_t)getpid();
		log->tid = (uint32_t)gettid();
		shared_life_begin(&log->writer_alive);
	}
	/* The recorder may have given up waiting. */
	if (log && !shared_log_change_state(log, SHARED_LOG_CLAIMED, SHARED_LOG_STARTED)) {
		pthread_mutex_unlock(&log->writer_alive.mutex);
		log = NULL;
	}
	user_use_log(log);
}

void user_task_log_context(void)
{
	struct shared_log *log = user_thread.log;
	if (log)
		log_event(log, &(struct trail_event){
				       .kind = TRAIL_EVENT_CONTEXT,
				       .text = user_thread.name,
				       .context = {log->pid, log->tid, TRAIL_PRIVILEGE_USER},
			       });
}

void user_task_release(enum shared_log_state state)
{
	struct shared_log *log = user_thread.log;
	user_use_log(NULL);
	log_settle(log);
	/* The recorder reuses a log once its writer is gone, and then nothing may touch it. */
	SHARED_STORE(log->state, state);
	pthread_mutex_unlock(&log->writer_alive.mutex);
	log_wake_recorder();
}

/* The recorder leaves a stream with a gap for a child that has no log. */
static void announce_child(struct user_spawn spawn)
{
	spawn.log = child_log ? log_number(child_log) : USER_NO_LOG;
	spawn.code_log = child_code ? log_number(child_code) : USER_NO_LOG;
	if (user_thread.log)
		log_record(user_thread.log, USER_SPAWN, &spawn, sizeof(spawn), NULL, 0);
	log_wake_recorder();
}

static void *run_thread(void *data)
{
	struct thread_start start = *(struct thread_start *)data;
	free(data);
	memcpy(user_thread.name, start.name, sizeof(start.name));
	user_task_start(start.log);
	user_task_log_context();
	return start.function(start.argument);
}

static int create_thread(pthread_t *thread, const pthread_attr_t *attributes,
			 void *(*function)(void *), void *argument)
{
	if (cloning != CLONING_THREAD)
		return pthread_create(thread, attributes, function, argument);
	struct thread_start *start = malloc(sizeof(*start));
	if (!start)
		return EAGAIN;
	child_log = user_thread.log ? log_claim() : NULL;
	announce_child((struct user_spawn){0});
	*start = (struct thread_start){function, argument, child_log, ""};
	memcpy(start->name, user_thread.name, sizeof(start->name));
	int failure = pthread_create(thread, attributes, run_thread, start);
	if (failure)
		free(start);
	return failure;
}

static void before_fork(void)
{
	if (cloning == CLONING_PROCESS && user_thread.log) {
		child_code = log_claim();
		child_log = child_code ? log_claim() : NULL;
		if (child_code && !child_log)
			SHARED_STORE(TAKE(child_code)->state, SHARED_LOG_FREE);
	}
	struct user_spawn spawn = {.regions = user_regions_lock()};
	spawn.blocks = blocks_lock();
	if (cloning == CLONING_PROCESS)
		announce_child(spawn);
}

static void after_fork(void)
{
	blocks_unlock();
	user_regions_unlock();
}

static void after_fork_in_child(void)
{
	cloning = CLONING_WAS_FORKED;
	user_tracepoints_leave();
	user_task_start(child_log);
	blocks_use_log(user_thread.log ? child_code : NULL);
	after_fork();
	user_task_log_context();
}

void user_task_prepare(bool is_thread)
{
	cloning = is_thread ? CLONING_THREAD : CLONING_PROCESS;
}

bool user_task_conclude(int64_t result)
{
	bool is_child = cloning == CLONING_WAS_FORKED;
	if (result < 0 && child_log)
		log_end(child_log);
	cloning = CLONING_NOTHING;
	child_log = child_code = NULL;
	return is_child;
}

bool user_tasks_install(void)
{
	return imports_redirect("pthread_create", create_thread) &&
	       pthread_atfork(before_fork, after_fork, after_fork_in_child) == 0;
}
