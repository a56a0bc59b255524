#include "hardware/live_events.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "base/cleanup.h"
#include "hardware/perf_names.h"

/* With its first page, this is what the kernel lets any user lock for each CPU. */
#define DATA_BYTES (512u << 10)
#define RING_BYTES_MIN (16u << 10)

#define CLOCK_PERIOD 250000u
#define CLOCK_PERIOD_MIN 10000u

/* Primes, so that no loop keeps step with them. */
#define BUSY_PERIOD 1000003u
#define RARE_PERIOD 10007u

static int real_open(struct perf_event_attr *attr, pid_t tid, int cpu)
{
	return (int)syscall(SYS_perf_event_open, attr, tid, cpu, -1, PERF_FLAG_FD_CLOEXEC);
}

static int real_control(int descriptor, unsigned long request, unsigned long argument)
{
	return ioctl(descriptor, request, argument);
}

const struct live_kernel live_real_kernel = {real_open, real_control, poll, "/sys"};

struct trail_error *live_explain_refusal(const char *name, int number)
{
	const char *advice = "";
	if (number == EACCES || number == EPERM)
		advice = "; it needs a process of your own, and kernel.perf_event_paranoid at 2 or "
			 "less "
			 "(1 for the kernel or BTS), or else CAP_PERFMON";
	else if (number == ENOENT || number == EOPNOTSUPP || number == ENODEV)
		advice = "; this machine has no counter for it, as is usual in a virtual one, but "
			 "cpu-clock needs none";
	else if (number == ENOSYS)
		advice = "; this kernel or sandbox has no perf events, but `backtrail record` "
			 "needs none";
	else if (number == EBUSY)
		advice = "; another program is using that hardware";
	else if (number == EMFILE)
		advice = "; each thread takes a descriptor for each CPU, so raise `ulimit -n`";
	return error_new(TRAIL_ERROR_SYSTEM, "can't open the event %s: %s%s", name,
			 strerror(number), advice);
}

/* Gives 0, or an errno. */
static int probe(const struct live_kernel *kernel, struct perf_event_attr attr)
{
	attr.disabled = true;
	AUTO_CLOSE int descriptor = kernel->open(&attr, 0, -1);
	return descriptor < 0 ? errno : 0;
}

bool live_event_is_clock(const struct perf_event *event)
{
	return event->attr.type == PERF_TYPE_SOFTWARE &&
	       event->attr.config <= PERF_COUNT_SW_TASK_CLOCK;
}

static uint64_t usual_period(const struct perf_event *event)
{
	const struct perf_event_attr *attr = &event->attr;
	if (attr->type == PERF_TYPE_SOFTWARE)
		return live_event_is_clock(event) ? CLOCK_PERIOD : 1;
	return strstr(event->name, "misses") ? RARE_PERIOD : BUSY_PERIOD;
}

/* Takes as much of what it would like as the kernel and the hardware have. Gives 0, or an errno. */
static int settle(const struct live_kernel *kernel, struct perf_event_attr *attr)
{
	int number = probe(kernel, *attr);
	if (number)
		return number;
	struct perf_event_attr more = *attr;
	more.read_format = PERF_FORMAT_LOST;
	if (probe(kernel, more) == 0)
		*attr = more;
	more = *attr;
	more.sample_type |= PERF_SAMPLE_BRANCH_STACK;
	more.branch_sample_type = PERF_SAMPLE_BRANCH_ANY;
	if (attr->type != PERF_TYPE_SOFTWARE && probe(kernel, more) == 0)
		*attr = more;
	return 0;
}

static struct trail_error *choose_event(struct live_request *request, const char *name,
					uint64_t period, bool with_kernel)
{
	if (request->event_count == LIVE_EVENTS_MAX)
		return error_new(TRAIL_ERROR_ARGUMENT, "at most %u events can be sampled at once",
				 LIVE_EVENTS_MAX);
	struct perf_event event = {
		.attr = {.size = sizeof(event.attr),
			 .sample_type = LIVE_SAMPLE_IDS | PERF_SAMPLE_IP | PERF_SAMPLE_CALLCHAIN,
			 .exclude_kernel = !with_kernel,
			 .exclude_callchain_kernel = !with_kernel,
			 .exclude_hv = true}};
	if (!perf_name_parse(name, &event.attr))
		return error_new(
			TRAIL_ERROR_ARGUMENT,
			"there is no event '%s'; try cpu-clock, page-faults, cycles, instructions, "
			"branch-misses, cache-misses, or rNNN for a raw code",
			name);
	snprintf(event.name, sizeof(event.name), "%s", name);
	event.attr.sample_period = period ? period : usual_period(&event);
	/* The kernel would quietly take longer, and each sample's weight would then be wrong. */
	if (live_event_is_clock(&event) && event.attr.sample_period < CLOCK_PERIOD_MIN)
		return error_new(TRAIL_ERROR_ARGUMENT, "the period of %s must be at least 10us",
				 name);
	if (!with_kernel && event.attr.type == PERF_TYPE_SOFTWARE &&
	    (event.attr.config == PERF_COUNT_SW_CONTEXT_SWITCHES ||
	     event.attr.config == PERF_COUNT_SW_CPU_MIGRATIONS))
		return error_new(TRAIL_ERROR_ARGUMENT, "%s happen in the kernel, so add --kernel",
				 name);
	int number = settle(request->kernel, &event.attr);
	if (number)
		return live_explain_refusal(name, number);
	request->events[request->event_count++] = event;
	return NULL;
}

struct trail_error *live_choose_events(struct live_request *request, char *const *names,
				       uint64_t period, bool with_kernel)
{
	struct trail_error *err = NULL;
	if (!*names && (err = choose_event(request, "cycles", period, with_kernel))) {
		trail_error_destroy(err);
		return choose_event(request, "cpu-clock", period, with_kernel);
	}
	for (; *names && !err; names++)
		err = choose_event(request, *names, period, with_kernel);
	return err;
}

struct opening {
	struct live_events *events;
	struct live_plan *plan;
	const struct live_target *target;
	size_t data_bytes;
	bool lacks_memory;
	bool lacks_build_ids; /* the kernel is older than 5.12 */
};

/* The last event also tells of tasks and mappings. A trace has one just for that, since the kernel
 * writes nothing for an event that it has stopped. */
static void complete_attr(const struct opening *opening, size_t index, struct perf_event_attr *attr)
{
	attr->disabled = true;
	attr->enable_on_exec = opening->target->is_child;
	attr->inherit = !opening->plan->is_per_thread;
	attr->sample_id_all = true;
	attr->watermark = true;
	attr->wakeup_watermark = (uint32_t)opening->data_bytes / 4;
	/* Trace can be read only once this much has come, and the default is half of the ring. */
	if (index == 0 && !opening->plan->overwrites)
		attr->aux_watermark = (uint32_t)(opening->plan->aux_bytes / 4);
	if (index + 1 < opening->plan->event_count)
		return;
	attr->mmap = attr->mmap2 = attr->comm = attr->comm_exec = attr->task = true;
	attr->build_id = !opening->lacks_build_ids;
}

static int open_event(struct opening *opening, struct perf_event_attr *attr, pid_t tid, int cpu)
{
	int descriptor = opening->events->kernel->open(attr, tid, cpu);
	if (descriptor >= 0 || errno != EINVAL || !attr->build_id)
		return descriptor;
	opening->lacks_build_ids = true;
	attr->build_id = false;
	return opening->events->kernel->open(attr, tid, cpu);
}

static struct trail_error *give_ring(struct opening *opening, struct live_ring *ring,
				     int descriptor)
{
	const struct live_kernel *kernel = opening->events->kernel;
	const struct live_plan *plan = opening->plan;
	if (ring->descriptor >= 0)
		return kernel->control(descriptor, PERF_EVENT_IOC_SET_OUTPUT,
				       (unsigned long)ring->descriptor)
			       ? error_system(errno, "can't share a ring among events")
			       : NULL;
	ring->descriptor = descriptor;
	int number = perf_ring_map(&ring->ring, descriptor, opening->data_bytes, plan->aux_bytes,
				   plan->overwrites);
	opening->lacks_memory = number == EPERM || number == ENOMEM;
	if (!number)
		return NULL;
	return error_new(TRAIL_ERROR_SYSTEM, "can't map the ring of %s: %s%s", plan->events->name,
			 strerror(number),
			 opening->lacks_memory ? "; raise kernel.perf_event_mlock_kb or `ulimit -l`"
					       : "");
}

/* A thread that has ended since it was listed is passed over. */
static struct trail_error *open_one(struct opening *opening, size_t ring_index, pid_t tid,
				    uint32_t index)
{
	struct live_events *events = opening->events;
	struct live_ring *ring = &events->rings[ring_index];
	struct perf_event *event = &opening->plan->events[index];
	complete_attr(opening, index, &event->attr);
	if (index > 0 && ring->descriptor < 0)
		return NULL;
	if (!bytes_room(&events->descriptors, sizeof(struct live_descriptor)))
		return error_no_memory();
	struct live_descriptor opened = {open_event(opening, &event->attr, tid, ring->cpu), index,
					 ring_index, 0};
	if (opened.descriptor < 0)
		return errno == ESRCH ? NULL : live_explain_refusal(event->name, errno);
	bool has_id = events->kernel->control(opened.descriptor, PERF_EVENT_IOC_ID,
					      (unsigned long)&opened.id) == 0;
	put_bytes(&events->descriptors, &opened, sizeof(opened));
	if (!has_id)
		return error_system(errno, "can't get the id of %s", event->name);

	const char *filter = index == 0 ? opening->plan->filter : NULL;
	if (filter && events->kernel->control(opened.descriptor, PERF_EVENT_IOC_SET_FILTER,
					      (unsigned long)filter) != 0)
		return error_system(errno, "the kernel refuses the address filter '%s'", filter);
	return give_ring(opening, ring, opened.descriptor);
}

static struct trail_error *open_all(struct opening *opening)
{
	struct live_events *events = opening->events;
	const struct live_plan *plan = opening->plan;
	const pid_t *threads = (const void *)opening->target->threads.data;
	const int *cpus = (const void *)plan->cpus.data;
	size_t thread_count = opening->target->threads.size / sizeof(*threads);
	size_t count = plan->is_per_thread ? thread_count : plan->cpus.size / sizeof(*cpus);
	if (!(events->rings = calloc(count + 1, sizeof(*events->rings))))
		return error_no_memory();

	struct trail_error *err = NULL;
	for (size_t i = 0; i < count && !err; i++) {
		struct live_ring *ring = &events->rings[events->ring_count++];
		*ring = (struct live_ring){.cpu = plan->is_per_thread ? -1 : cpus[i],
					   .tid = plan->is_per_thread ? threads[i] : -1,
					   .descriptor = -1};
		for (size_t j = 0; j < thread_count * plan->event_count && !err; j++)
			if (ring->tid < 0 || ring->tid == threads[j / plan->event_count])
				err = open_one(opening, events->ring_count - 1,
					       threads[j / plan->event_count],
					       (uint32_t)(j % plan->event_count));
		events->ring_count -= !err && ring->descriptor < 0;
	}
	return err || events->ring_count ? err
					 : error_new(TRAIL_ERROR_SYSTEM, "process %d has ended",
						     opening->target->pid);
}

struct trail_error *live_events_open(struct live_events *events, const struct live_request *request,
				     struct live_plan *plan, const struct live_target *target)
{
	struct rlimit limit;
	if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
		(void)setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});

	struct opening opening = {events, plan, target, .data_bytes = DATA_BYTES};
	for (;;) {
		*events = (struct live_events){.kernel = request->kernel};
		struct trail_error *err = open_all(&opening);
		size_t *larger = plan->aux_bytes > opening.data_bytes ? &plan->aux_bytes
								      : &opening.data_bytes;
		if (!err || !opening.lacks_memory || *larger <= RING_BYTES_MIN)
			return err;
		trail_error_destroy(err);
		live_events_close(events);
		opening.lacks_memory = false;
		*larger /= 2;
	}
}

static struct live_descriptor *descriptor_at(const struct live_events *events, size_t index)
{
	return index < events->descriptors.size / sizeof(struct live_descriptor)
		       ? (struct live_descriptor *)events->descriptors.data + index
		       : NULL;
}

void live_events_close(struct live_events *events)
{
	for (size_t i = 0; i < events->ring_count; i++)
		perf_ring_unmap(&events->rings[i].ring);
	for (size_t i = 0; descriptor_at(events, i); i++)
		close(descriptor_at(events, i)->descriptor);
	free(events->rings);
	bytes_release(&events->descriptors);
	*events = (struct live_events){0};
}

/* It reaches the events that were inherited too. */
void live_events_switch(const struct live_events *events, size_t event, size_t ring, bool on)
{
	const struct live_descriptor *each;
	for (size_t i = 0; (each = descriptor_at(events, i)); i++)
		if ((event == LIVE_ALL || each->event == event) &&
		    (ring == LIVE_ALL || each->ring == ring))
			(void)events->kernel->control(
				each->descriptor,
				on ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
}

struct trail_error *live_events_describe(const struct live_events *events,
					 const struct live_plan *plan, struct perf_facts *facts)
{
	for (size_t event = 0; event < plan->event_count; event++) {
		AUTO_BYTES struct bytes_out ids = {0};
		const struct live_descriptor *each;
		for (size_t i = 0; (each = descriptor_at(events, i)); i++)
			if (each->event == event)
				put_bytes(&ids, &each->id, sizeof(each->id));
		const struct perf_event *planned = &plan->events[event];
		struct trail_error *err =
			perf_facts_add_event(facts,
					     (struct bytes_in){(const void *)&planned->attr,
							       sizeof(planned->attr), false},
					     (struct bytes_in){ids.data, ids.size, false});
		if (err || ids.failed)
			return err ? err : error_no_memory();
		facts->events[event] = *planned;
	}
	return NULL;
}

uint64_t live_events_lost(const struct live_events *events, const struct live_plan *plan)
{
	uint64_t lost = 0;
	const struct live_descriptor *each;
	for (size_t i = 0; (each = descriptor_at(events, i)); i++) {
		uint64_t count_and_lost[2];
		if (plan->events[each->event].attr.read_format == PERF_FORMAT_LOST &&
		    read(each->descriptor, count_and_lost, sizeof(count_and_lost)) ==
			    sizeof(count_and_lost))
			lost += count_and_lost[1];
	}
	return lost;
}
