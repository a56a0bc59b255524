/* Prints registers and memory at positions of a trail from `record --state`, in any order.
 *
 *     cc rewind.c $(pkg-config --cflags --libs backtrail) -o rewind
 *     ./rewind a.trail 1:5000 1:20 '*0x404028'
 *
 * A position prints the general registers, then ymm0 to ymm15. An address after a star prints the
 * eight bytes there, at the position before it. */
#include <backtrail/replay.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

static struct trail_error *show_position(struct trail_replay *replay, const char *text)
{
	struct trail_position position;
	const struct trail_registers *registers = NULL;
	struct trail_error *error = trail_position_parse(text, &position);
	if (!error)
		error = trail_replay_seek(replay, position);
	if (!error)
		error = trail_replay_registers(replay, position.stream, &registers);
	if (!registers)
		return error;

	printf("%s", text);
	for (int i = 0; i < TRAIL_REGISTER_COUNT; i++)
		printf(" %" PRIx64, registers->general[i]);
	for (int i = 0; i < 16 * 32; i++)
		printf("%s%02x", i % 32 ? "" : " ", registers->vectors[i / 32][i % 32]);
	putchar('\n');
	return NULL;
}

static struct trail_error *show_memory(struct trail_replay *replay, const char *text)
{
	uint64_t value;
	struct trail_error *error =
		trail_replay_read(replay, strtoull(text + 1, NULL, 0), &value, sizeof(value));
	if (!error)
		printf("%s %" PRIx64 "\n", text, value);
	return error;
}

int main(int argc, char **argv)
{
	if (argc < 3) {
		fputs("usage: rewind TRAIL POSITION [POSITION | *ADDRESS]...\n", stderr);
		return 2;
	}
	struct trail *trail = NULL;
	struct trail_replay *replay = NULL;
	struct trail_error *error = trail_open(argv[1], &trail);
	if (!error)
		error = trail_replay_create(trail, NULL, &replay);
	for (int i = 2; !error && i < argc; i++)
		error = (argv[i][0] == '*' ? show_memory : show_position)(replay, argv[i]);

	int status = error != NULL;
	if (error)
		fprintf(stderr, "rewind: %s\n", trail_error_message(error));
	trail_error_destroy(error);
	trail_replay_destroy(replay);
	trail_close(trail);
	return status;
}
