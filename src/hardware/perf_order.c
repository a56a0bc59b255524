#include "hardware/perf_order.h"

#include <string.h>
#include <sys/param.h>

#include "base/array.h"

#define HELD_BYTES_MAX (256u << 20)

struct entry {
	uint64_t time;
	uint64_t number;
	size_t offset;
};

void perf_order_release(struct perf_order *order)
{
	bytes_release(&order->entries);
	bytes_release(&order->records);
}

static void append(struct perf_order *order, const uint8_t *record, struct entry entry)
{
	struct perf_event_header header = perf_header_at(record);
	entry.offset = order->records.size;
	put_bytes(&order->records, record, header.size);
	put_bytes(&order->entries, &entry, sizeof(entry));
}

struct trail_error *perf_order_add(struct perf_order *order, const uint8_t *record, uint64_t time)
{
	append(order, record, (struct entry){time, order->added++, 0});
	if (time && (!order->earliest || time < order->earliest))
		order->earliest = time;
	order->latest = MAX(order->latest, time);
	return order->records.failed || order->entries.failed ? error_no_memory() : NULL;
}

bool perf_order_is_full(const struct perf_order *order)
{
	return order->records.size + order->entries.size > HELD_BYTES_MAX;
}

static int compare_entries(const void *left, const void *right)
{
	const struct entry *a = left;
	const struct entry *b = right;
	return a->time != b->time ? COMPARE(a->time, b->time) : COMPARE(a->number, b->number);
}

static size_t sort(struct perf_order *order)
{
	size_t count = order->entries.size / sizeof(struct entry);
	if (count)
		qsort(order->entries.data, count, sizeof(struct entry), compare_entries);
	return count;
}

uint64_t perf_order_middle(struct perf_order *order)
{
	size_t count = sort(order);
	return count ? ((const struct entry *)order->entries.data)[count / 2].time : 0;
}

struct trail_error *perf_order_drain(struct perf_order *order, uint64_t until, perf_record_fn *take,
				     void *context)
{
	size_t count = sort(order);
	if (!count || ((const struct entry *)order->entries.data)->time > until)
		return NULL;
	AUTO_BYTES struct bytes_out entries = order->entries;
	AUTO_BYTES struct bytes_out records = order->records;
	const struct entry *all = (const void *)entries.data;
	order->entries = order->records = (struct bytes_out){0};
	struct trail_error *err = NULL;
	for (size_t i = 0; i < count; i++) {
		if (all[i].time <= until && !err)
			err = take(context, records.data + all[i].offset);
		else
			append(order, records.data + all[i].offset, all[i]);
	}
	if (!err && (order->records.failed || order->entries.failed))
		return error_no_memory();
	return err;
}
