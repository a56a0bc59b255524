/* libFuzzer's way into the target that FUZZ_TARGET names. */
#include "agent_targets.h"
#include "expression_target.h"
#include "http_target.h"
#include "packets_target.h"
#include "perf_data_target.h"
#include "pt_target.h"
#include "recorder_targets.h"
#include "rules_target.h"
#include "state_target.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	FUZZ_TARGET(data, size);
	return 0;
}
