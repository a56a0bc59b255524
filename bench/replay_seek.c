/* Seeks to the end of a trail's first stream, then to random positions, and prints the seconds that
 * each of those took. */
#include <backtrail/replay.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define SEEKS 21

static double now(void)
{
	struct timespec time;
	clock_gettime(CLOCK_MONOTONIC, &time);
	return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static void must(struct trail_error *error)
{
	if (!error)
		return;
	fprintf(stderr, "%s\n", trail_error_message(error));
	exit(1);
}

int main(int count, char **arguments)
{
	struct trail *trail;
	struct trail_replay *replay;
	must(trail_open(arguments[count - 1], &trail));
	must(trail_replay_create(trail, NULL, &replay));
	const struct trail_stream *stream = trail_stream_at(trail, 0);
	must(trail_replay_seek(replay, (struct trail_position){stream->id, stream->end}));
	for (size_t i = 1; i < trail_stream_count(trail); i++) {
		if (trail_stream_at(trail, i)->instructions > stream->instructions)
			stream = trail_stream_at(trail, i);
	}
	srand48(1);
	for (int i = 0; i < SEEKS; i++) {
		uint64_t index = 1 + (uint64_t)(drand48() * (double)stream->instructions);
		double start = now();
		must(trail_replay_seek(replay, (struct trail_position){stream->id, index}));
		printf("%f\n", now() - start);
	}
	trail_replay_destroy(replay);
	trail_close(trail);
	return 0;
}
