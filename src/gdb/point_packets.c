/* Keeping what GDB wants to stop for: breakpoints, watchpoints, signals and system calls. */
#include <string.h>

#include "agent/bytecode.h"
#include "base/array.h"
#include "gdb/service.h"
#include "gdb/signals.h"
#include "gdb/stop_points.h"

#define POINTS_MAX 20480
#define CONDITIONS_MAX 1024

static void release_points(struct gdb_server *server, void *state)
{
	(void)state;
	stop_points_clear(&server->points, 0);
	free(server->points.items);
	server->points = (struct stop_points){0};
}

/* False if it is of a kind that we don't know. */
static bool get_point(const struct gdb_server *server, struct rsp_scanner *in,
		      struct stop_point *out)
{
	uint64_t kind = rsp_get_number(in);
	*out = (struct stop_point){.kind = (enum point_kind)kind, .pid = server->thread.pid};
	rsp_expect(in, ",");
	out->address = rsp_get_number(in);
	rsp_expect(in, ",");
	out->size = rsp_get_number(in);
	if (point_is_watch(out) && (!out->size || out->address + (out->size - 1) < out->address))
		rsp_fail(in);
	return kind <= POINT_ACCESS;
}

static struct trail_error *get_conditions(struct rsp_scanner *in, struct stop_point *point)
{
	size_t capacity = 0;
	while (rsp_accept(in, ";X") || rsp_accept(in, "X")) {
		size_t size = rsp_get_bounded(in, in->left / 2);
		rsp_expect(in, ",");
		if (!size || point->condition_count == CONDITIONS_MAX)
			return server_malformed();
		uint8_t *code = malloc(size);
		if (!code ||
		    !ARRAY_RESERVE(point->conditions, capacity, point->condition_count + 1)) {
			free(code);
			return error_no_memory();
		}
		rsp_get_hex(in, code, size);
		agent_widen_frame_bases(code, size);
		point->conditions[point->condition_count++] = (struct point_condition){code, size};
	}
	return rsp_at_end(in) ? NULL : server_malformed();
}

static void remove_point(struct stop_points *points, const struct stop_point *like)
{
	for (size_t i = 0; i < points->count; i++) {
		struct stop_point *point = &points->items[i];
		if (point->kind == like->kind && point->pid == like->pid &&
		    point->address == like->address &&
		    (point->size == like->size || !point_is_watch(point))) {
			stop_point_release(point);
			*point = points->items[--points->count];
			return;
		}
	}
}

/* Inserting one again replaces its conditions. */
static struct trail_error *handle_insert(struct gdb_server *server, void *state,
					 struct rsp_scanner *in, struct rsp_buffer *reply)
{
	(void)state;
	struct target *target = server->target;
	struct stop_points *points = &server->points;
	struct stop_point point;
	if (!get_point(server, in, &point))
		return NULL;
	struct trail_error *err = get_conditions(in, &point);
	if (!err && target->ops->check_point)
		err = target->ops->check_point(target, &point);
	if (!err && points->count == POINTS_MAX)
		err = error_new(TRAIL_ERROR_UNSUPPORTED,
				"at most %d breakpoints and watchpoints can be set", POINTS_MAX);
	if (!err && !ARRAY_RESERVE(points->items, points->capacity, points->count + 1))
		err = error_no_memory();
	if (err) {
		stop_point_release(&point);
		return err;
	}
	remove_point(points, &point);
	points->items[points->count++] = point;
	server->has_inserted = true;
	rsp_put(reply, "OK");
	return NULL;
}

static struct trail_error *handle_remove(struct gdb_server *server, void *state,
					 struct rsp_scanner *in, struct rsp_buffer *reply)
{
	(void)state;
	struct stop_point point;
	if (!get_point(server, in, &point))
		return NULL;
	if (!rsp_at_end(in))
		return server_malformed();
	remove_point(&server->points, &point);
	rsp_put(reply, "OK");
	return NULL;
}

static struct trail_error *handle_passed_signals(struct gdb_server *server, void *state,
						 struct rsp_scanner *in, struct rsp_buffer *reply)
{
	(void)state;
	uint64_t passed = 0;
	for (bool has_more = in->left; has_more; has_more = rsp_accept(in, ";") && in->left) {
		int number = signal_from_gdb((int)rsp_get_bounded(in, UINT8_MAX));
		passed |= number ? (uint64_t)1 << (number - 1) : 0;
	}
	if (!rsp_at_end(in))
		return server_malformed();
	server->points.passed_signals = passed;
	rsp_put(reply, "OK");
	return NULL;
}

static struct trail_error *handle_caught_syscalls(struct gdb_server *server, void *state,
						  struct rsp_scanner *in, struct rsp_buffer *reply)
{
	(void)state;
	if (!(server->target->abilities & TARGET_CATCHES_SYSCALLS))
		return NULL;
	bool caught[TARGET_SYSCALLS_MAX];
	bool catches = rsp_get_bounded(in, 1);
	memset(caught, catches && !in->left, sizeof(caught));
	while (rsp_accept(in, ";")) {
		uint64_t number = rsp_get_number(in);
		if (number < TARGET_SYSCALLS_MAX)
			caught[number] = catches;
	}
	if (!rsp_at_end(in))
		return server_malformed();
	server->points.catches_syscalls = catches;
	memcpy(server->points.syscalls, caught, sizeof(caught));
	rsp_put(reply, "OK");
	return NULL;
}

static void put_features(struct gdb_server *server, void *state, struct rsp_buffer *reply)
{
	(void)state;
	unsigned abilities = server->target->abilities;
	rsp_put(reply, ";swbreak+;hwbreak+;QPassSignals+");
	rsp_put(reply, abilities & TARGET_EVALUATES_CONDITIONS ? ";ConditionalBreakpoints+" : "");
	rsp_put(reply, abilities & TARGET_CATCHES_SYSCALLS ? ";QCatchSyscalls+" : "");
}

const struct gdb_service gdb_service_points = {
	.release = release_points,
	.features = put_features,
	.packets =
		(const struct gdb_packet[]){
			{"Z", handle_insert, PACKET_NUMERIC_ERRORS | PACKET_PRINTS_ERRORS},
			{"z", handle_remove, PACKET_NUMERIC_ERRORS},
			{"QPassSignals", handle_passed_signals, 0},
			{"QCatchSyscalls", handle_caught_syscalls, 0},
			{0},
		},
};
