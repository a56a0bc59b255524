/* print_variables TRAIL POSITION NAME...: each variable's address and size, or why it has none. */
#include <backtrail/replay.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "symbols/variables.h"

static void must(struct trail_error *error)
{
	if (!error)
		return;
	fprintf(stderr, "%s\n", trail_error_message(error));
	exit(EXIT_FAILURE);
}

static uint64_t thread_local_base(const struct trail *trail, struct trail_position at,
				  uint64_t slot)
{
	struct trail_replay *replay;
	const struct trail_registers *registers;
	uint64_t offset = 0;
	must(trail_replay_create(trail, NULL, &replay));
	must(trail_replay_seek(replay, at));
	must(slot ? trail_replay_read(replay, slot, &offset, sizeof(offset)) : NULL);
	must(trail_replay_registers(replay, at.stream, &registers));
	offset += registers->general[TRAIL_FS_BASE];
	trail_replay_destroy(replay);
	return offset;
}

int main(int count, char **arguments)
{
	struct trail *trail;
	struct symbols *symbols;
	struct trail_position at;
	if (count < 3)
		return EXIT_FAILURE;
	must(trail_open(arguments[1], &trail));
	must(trail_position_parse(arguments[2], &at));
	must(symbols_create(trail, NULL, &symbols));
	for (int i = 3; i < count; i++) {
		struct variable found;
		struct trail_error *error = variable_find(symbols, at, arguments[i], &found);
		if (error) {
			puts(trail_error_message(error));
			trail_error_destroy(error);
			continue;
		}
		if (found.is_thread_local)
			found.address += thread_local_base(trail, at, found.tls_slot);
		printf("%s 0x%" PRIx64 " %" PRIu64 "\n", arguments[i], found.address, found.size);
	}
	symbols_destroy(symbols);
	trail_close(trail);
	return EXIT_SUCCESS;
}
