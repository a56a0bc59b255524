#include <string.h>

#include "agent/frames.h"
#include "agent_targets.h"
#include "base/cleanup.h"

enum {
	BUFFER_SIZE = 1000,
	HITS = 5
};

static void check_frames(const struct agent_experiment *experiment)
{
	struct agent_bytes runs[2], frame;
	struct agent_frame header;
	uint64_t count = 0;
	if (!agent_frame_runs(experiment, agent_experiment_size(BUFFER_SIZE), runs))
		abort();
	for (size_t i = 0; i < 2; i++)
		while (agent_take_sound_frame(&runs[i], &header, &frame))
			count++;
	if (runs[0].size || runs[1].size || count != experiment->ring.frames ||
	    agent_experiment_busy(experiment))
		abort();
}

bool fuzz_bytecode(const uint8_t *data, size_t size)
{
	struct toy toy;
	uint64_t result;
	toy_start(&toy, TOY_MEMORY_START, size % 2);
	enum agent_error alone = agent_evaluate(data, size, &toy.machine, NULL, &result);

	AUTO_FREE struct agent_experiment *experiment = malloc(agent_experiment_size(BUFFER_SIZE));
	if (!experiment || size > AGENT_CODE_MAX)
		return false;
	struct agent_tracepoint tracepoint = {.number = 1, .enabled = true};
	struct agent_span code;
	agent_experiment_init(experiment, BUFFER_SIZE, true);
	agent_experiment_define(experiment, &(struct agent_variable){.number = 1});
	agent_experiment_store(experiment, (const uint8_t[]){(uint8_t)size, (uint8_t)(size >> 8)},
			       2, &tracepoint.at_hit.expressions);
	agent_experiment_store(experiment, data, size, &code);
	tracepoint.at_hit.expressions.size += code.size;
	agent_experiment_add(experiment, &tracepoint);
	agent_experiment_start(experiment);
	for (int i = 0; i < HITS; i++)
		agent_hit(experiment, &toy.machine, &(struct agent_place){0},
			  &(struct agent_stepping){0});
	check_frames(experiment);
	bool has_run = agent_experiment_running(experiment);
	if (alone == AGENT_OK && !has_run)
		abort();
	return has_run;
}
