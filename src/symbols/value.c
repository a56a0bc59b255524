#include "symbols/value.h"

#include "base/array.h"

void values_add(struct values *values, struct value value)
{
	if (!values->out_of_memory &&
	    ARRAY_RESERVE(values->items, values->capacity, values->count + 1)) {
		values->items[values->count++] = value;
		return;
	}
	values->out_of_memory = true;
	free(value.text);
}

void values_release(struct values *values)
{
	for (size_t i = 0; i < values->count; i++)
		free(values->items[i].text);
	free(values->items);
	*values = (struct values){0};
}
