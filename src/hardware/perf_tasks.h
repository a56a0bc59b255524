/* Threads and processes, as perf's records tell of them. Each keeps its whole history, since trace
 * is decoded later than the records around it. */
#ifndef HARDWARE_PERF_TASKS_H
#define HARDWARE_PERF_TASKS_H

#include "hardware/perf_images.h"

/* The most threads in all, and mappings in one process, that a capture may have. */
#define PERF_THREADS_MAX (1u << 22)
#define PERF_MAPPINGS_MAX 65536u

struct perf_process {
	struct space *space;
	size_t mapping_count;
	char *program;		 /* the first file mapped since its exec; or NULL */
	bool has_execed;	 /* and no event has said so yet */
	bool is_traced;		 /* it has had a turn on a CPU that has trace */
	struct bytes_out untold; /* struct space_mapping: those that no event has told of yet */
	struct perf_process *next;
};

struct perf_thread {
	uint32_t pid;
	uint32_t tid;
	struct perf_process *process;
	enum trail_origin origin;
	uint32_t parent_pid;
	bool has_started; /* an event has said so */
	uint32_t stream;  /* where streams are threads; 0 until it has one */
	struct bytes_out history;
};

struct trail_error *perf_tasks_create(struct perf_world *world, struct perf_tasks **out);

/* Accepts NULL. */
void perf_tasks_destroy(struct perf_tasks *tasks);

/* The thread that has the id now, which is made up if it is new. `pid` may be PERF_NONE. */
struct trail_error *perf_tasks_get(struct perf_tasks *tasks, uint32_t pid, uint32_t tid,
				   struct perf_thread **out);

/* Both are about the process of the thread that has the id now, if any has. */
void perf_tasks_mark_traced(struct perf_tasks *tasks, uint32_t tid);
bool perf_tasks_is_traced(const struct perf_tasks *tasks, uint32_t tid);

/* Who had the id then. PERF_NONE, and a thread that is unknown, have only the shared space. */
struct task perf_tasks_at(const struct perf_tasks *tasks, uint32_t tid, uint64_t time);

size_t perf_tasks_count(const struct perf_tasks *tasks);

/* Takes FORK, COMM, MMAP or MMAP2. Gives the thread that it is about, or NULL. */
struct trail_error *perf_tasks_take(struct perf_tasks *tasks, const struct perf_record *record,
				    struct perf_thread **out);

typedef struct trail_error *perf_event_fn(void *context, struct trail_event event);

/* Gives the START, EXEC and MAP events that have not been given yet, for a thread that is running.
 */
struct trail_error *perf_tasks_tell(struct perf_tasks *tasks, struct perf_thread *thread,
				    perf_event_fn *tell, void *context);

#endif
