#include "export/export.h"

uint64_t export_selected_length(const struct export_job *job)
{
	uint64_t length = 0;
	for (size_t i = 0; i < job->selection->count; i++)
		length += job->selection->ranges[i].to - job->selection->ranges[i].from;
	return length;
}
