/* print_accesses TRAIL ADDRESS SIZE: each instruction of stream 1's process that read or wrote that
 * memory, as its position and `r` or `w`. */
#include <stdio.h>
#include <stdlib.h>

#include "replay/watch.h"

static struct trail_error *print_hit(void *context, const struct watch_hit *hit)
{
	char text[TRAIL_POSITION_TEXT_SIZE];
	(void)context;
	if (hit->writer == WRITER_INSTRUCTION)
		printf("%s %c\n", trail_position_format(hit->position, text),
		       hit->only_reads ? 'r' : 'w');
	return NULL;
}

int main(int count, char **arguments)
{
	if (count != 4)
		return 2;
	struct watched watched = {strtoull(arguments[2], NULL, 0),
				  (uint32_t)strtoul(arguments[3], NULL, 0), true};
	struct trail *trail = NULL;
	struct trail_replay *replay = NULL;
	struct moment end;
	struct trail_error *err = trail_open(arguments[1], &trail);
	err = err ? err : trail_replay_create(trail, NULL, &replay);
	if (!err)
		err = moment_at(replay, (struct trail_position){1, trail_stream_at(trail, 0)->end},
				false, &end);
	err = err ? err : watch_find_all(replay, watched, end, print_hit, NULL);
	int status = err != NULL;
	if (err)
		(void)fprintf(stderr, "%s\n", trail_error_message(err));
	trail_error_destroy(err);
	trail_replay_destroy(replay);
	trail_close(trail);
	return status;
}
