#include "hardware/perf_queue.h"

#include <stdlib.h>
#include <sys/param.h>

#include "base/array.h"

static struct task task_on(const struct perf_queue *queue, uint32_t tid, uint64_t time)
{
	struct task task = perf_tasks_at(queue->world->tasks, tid, time);
	task.cpu = queue->cpu + 1;
	return task;
}

static const struct perf_turn *turn_at(const struct perf_queue *queue, size_t index)
{
	return &queue->schedule.turns[queue->schedule.first + index];
}

static size_t turn_count(const struct perf_queue *queue)
{
	return queue->schedule.end - queue->schedule.first;
}

static bool is_threads(const struct perf_turn *turn)
{
	return !turn->event && turn->tid != PERF_NONE;
}

static void lose(struct perf_queue *queue, const struct task *task, const char *why)
{
	track_gap(queue->track, TRAIL_GAP_LOST, why);
	resumption_forget(&queue->world->resumptions, task, queue->stream);
}

/* A trace with no times does not say which of its turns it has lost, so each gets a gap. */
static void play(struct perf_queue *queue, size_t count)
{
	const char *loss = queue->has_lost_turns ? "the ring may have overwritten it" : queue->loss;
	for (; count > 0; count--) {
		const struct perf_turn *turn = turn_at(queue, 0);
		track_time(queue->track, turn->time);
		if (turn->event) {
			track_event(queue->track, turn->event);
		} else {
			queue->playing = task_on(queue, turn->tid, turn->time);
			track_enter(queue->track, &queue->playing);
		}
		if (loss && is_threads(turn))
			lose(queue, &queue->playing, loss);
		perf_schedule_drop(&queue->schedule);
	}
}

/* Those up to the last by that time of its thread, or with none of any. A switch out comes before
 * the record that ends the fragment, and an exit after its instructions. */
static size_t turns_in(const struct perf_queue *queue, const struct perf_fragment *fragment)
{
	size_t count = 0;
	for (size_t i = 0; i < turn_count(queue) && turn_at(queue, i)->time <= fragment->time;
	     i++) {
		const struct perf_turn *turn = turn_at(queue, i);
		if (turn->event && turn->event->kind == TRAIL_EVENT_EXIT)
			break;
		if (turn->tid != PERF_NONE &&
		    (turn->tid == fragment->tid || fragment->tid == PERF_NONE))
			count = i + 1;
	}
	return count;
}

bool perf_queue_has_turns(const struct perf_queue *queue, const struct perf_fragment *fragment)
{
	return turns_in(queue, fragment) > 0;
}

static struct task pass_exec(struct coming_exec *exec);

/* Plays up to the first exec in the last turn of the fragment's thread, from the `first` on. */
static struct task play_to_exec(struct perf_queue *queue, size_t first)
{
	const struct perf_fragment *fragment = &queue->entered;
	size_t count = turns_in(queue, fragment);
	struct task before = queue->playing;
	queue->exec = (struct coming_exec){.time = fragment->time, .pass = pass_exec};
	size_t exec_at = count;
	for (size_t i = 0; i < count; i++) {
		const struct perf_turn *turn = turn_at(queue, i);
		if (turn->event)
			continue;
		struct task task = task_on(queue, turn->tid, turn->time);
		if (task.tid != before.tid) {
			queue->exec.space = NULL;
			exec_at = count;
		} else if (i >= first && task.space != before.space && !queue->exec.space) {
			queue->exec.space = task.space;
			exec_at = i;
		}
		before = task;
	}
	play(queue, exec_at);
	return queue->exec.space ? queue->playing : task_on(queue, fragment->tid, fragment->time);
}

static struct task pass_exec(struct coming_exec *exec)
{
	return play_to_exec((struct perf_queue *)exec, 1);
}

void perf_queue_pass_execs(struct perf_queue *queue)
{
	while (queue->exec.space)
		pass_exec(&queue->exec);
}

struct task perf_queue_enter(struct perf_queue *queue, const struct perf_fragment *fragment)
{
	uint32_t tid = fragment->tid != PERF_NONE ? fragment->tid : queue->tid;
	queue->entered = *fragment;
	queue->entered.tid =
		tid == PERF_NONE && queue->schedule.has_begun ? queue->schedule.running : tid;
	/* With no switches, only its end says when it ran, and it may have run elsewhere between.
	 */
	bool is_unplaced =
		!queue->has_switches && fragment->time != UINT64_MAX && queue->cpu != PERF_NONE;
	struct task task = play_to_exec(queue, 0);
	if (is_unplaced && !queue->exec.space) {
		track_enter(queue->track, &(struct task){.cpu = task.cpu});
		track_time(queue->track, fragment->time);
	}
	track_enter(queue->track, &task);
	queue->playing = task;
	if (fragment->lacks_start || queue->loss)
		lose(queue, &task, queue->loss ? queue->loss : PERF_OVERWRITTEN);
	queue->loss = NULL;
	return task;
}

void perf_queue_leave(struct perf_queue *queue)
{
	perf_queue_pass_execs(queue);
	const struct perf_turn *next = perf_schedule_peek(&queue->schedule);
	uint64_t time = queue->entered.time;
	if (time != UINT64_MAX)
		track_time(queue->track, next ? MIN(next->time, time) : time);
}

/* The latest turn stays, since trace may yet come for it, unless that thread has moved on. */
void perf_queue_catch_up(struct perf_queue *queue, const struct perf_fragment *elsewhere)
{
	size_t count = turns_in(queue, &(struct perf_fragment){elsewhere->time, .tid = PERF_NONE});
	uint32_t latest = count ? turn_at(queue, count - 1)->tid : PERF_NONE;
	while (count && latest != elsewhere->tid && turn_at(queue, count - 1)->tid == latest)
		count--;
	play(queue, count);
}

void perf_queue_finish(struct perf_queue *queue)
{
	play(queue, turn_count(queue));
}

static int compare_tids(const void *left, const void *right)
{
	return COMPARE(*(const uint32_t *)left, *(const uint32_t *)right);
}

static void drop_repeats(struct bytes_out *tids)
{
	uint32_t *all = (void *)tids->data;
	size_t count = tids->size / sizeof(*all);
	size_t kept = MIN(count, 1);
	if (count > 1)
		qsort(all, count, sizeof(*all), compare_tids);
	for (size_t i = 1; i < count; i++)
		if (all[i] != all[kept - 1])
			all[kept++] = all[i];
	tids->size = kept * sizeof(*all);
}

uint32_t perf_queue_list_threads(const struct perf_queue *queue,
				 const struct perf_fragment *fragment, struct bytes_out *tids)
{
	const struct perf_turn *next = perf_schedule_peek(&queue->schedule);
	uint32_t last = PERF_NONE;
	if (queue->playing.tid && (!next || next->time > queue->entered.time)) {
		last = queue->playing.tid;
		put_bytes(tids, &last, sizeof(last));
	}
	for (size_t i = 0, count = turns_in(queue, fragment); i < count; i++)
		if (is_threads(turn_at(queue, i)) && turn_at(queue, i)->tid != last) {
			last = turn_at(queue, i)->tid;
			put_bytes(tids, &last, sizeof(last));
		}
	if (fragment->tid != PERF_NONE) {
		last = fragment->tid;
		put_bytes(tids, &last, sizeof(last));
	}
	drop_repeats(tids);
	return last;
}
