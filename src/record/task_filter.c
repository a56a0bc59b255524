#include "record/task_filter.h"

#include <fnmatch.h>
#include <string.h>

#include "base/text.h"

#define PATTERNS_MAX 64

static size_t count_of(char *const *patterns)
{
	size_t count = 0;
	while (patterns && patterns[count])
		count++;
	return count;
}

struct trail_error *task_filter_init(struct task_filter *filter,
				     const struct record_options *options)
{
	*filter = (struct task_filter){.options = options};
	if (count_of(options->processes) > PATTERNS_MAX ||
	    count_of(options->threads) > PATTERNS_MAX)
		return error_new(TRAIL_ERROR_ARGUMENT,
				 "--process and --thread take at most %d names each; use a pattern",
				 PATTERNS_MAX);
	return NULL;
}

/* The kernel keeps only the start of a name. */
static bool matches(const char *pattern, const char *name, uint32_t id)
{
	uint64_t number;
	return (text_to_number(pattern, &number) && number == id) ||
	       strncmp(pattern, name, TASK_NAME_BYTES - 1) == 0 || fnmatch(pattern, name, 0) == 0;
}

static bool matches_thread(const char *pattern, const struct task *task)
{
	uint64_t ordinal;
	if (pattern[0] == '#' && text_to_number(pattern + 1, &ordinal))
		return ordinal == task->ordinal;
	return matches(pattern, task->name, task->ids.tid) ||
	       (strcmp(pattern, "main") == 0 && task->ids.tid == task->ids.pid);
}

bool task_filter_chooses(struct task_filter *filter, const struct task *task)
{
	char *const *processes = filter->options->processes;
	char *const *threads = filter->options->threads;
	uint64_t matched = 0;
	for (size_t i = 0; processes && processes[i]; i++)
		matched |= (uint64_t)matches(text_base_name(processes[i]), task->process_name,
					     task->ids.pid)
			   << i;
	filter->matched_processes |= matched;
	if (!matched && count_of(processes))
		return false;

	matched = 0;
	for (size_t i = 0; threads && threads[i]; i++)
		matched |= (uint64_t)matches_thread(threads[i], task) << i;
	filter->matched_threads |= matched;
	return matched || !count_of(threads);
}

static void explain(const struct task_filter *filter, const char *noun, char *const *patterns,
		    uint64_t matched)
{
	for (size_t i = 0; patterns && patterns[i]; i++) {
		char message[512];
		if (matched >> i & 1)
			continue;
		snprintf(message, sizeof(message),
			 "--%s %.200s: no %s matched; `backtrail info` lists those that ran", noun,
			 patterns[i], noun);
		filter->options->notify(message);
	}
}

void task_filter_explain_idle(const struct task_filter *filter)
{
	explain(filter, "process", filter->options->processes, filter->matched_processes);
	explain(filter, "thread", filter->options->threads, filter->matched_threads);
}
