/* Small traces, written by hand, for what random ones don't reach: sideband, errata, address
 * filters, event tracing, and the tracks that other decoders write to. */
#include <inttypes.h>
#include <stdio.h>

#include "hardware/pt_packet.h"
#include "pt_rig.h"
#include "trail/testing.h"

/* Addresses are given by their low 16 bits, after a PSB+ has given a whole one. */
#define PSB PT_PSB "\x99\x01"
#define PSBEND "\x02\x23"
#define START PSB "\x7d\x00\x10\0\0\0\0" PSBEND
#define KERNEL_START(tsc) PSB TSC(tsc) "\x7d\x00\x10\0\0\0\x80" PSBEND
#define TSC(low) "\x19" low "\0\0\0\0\0\0"
#define TIP(low) "\x2d" low "\x10"
#define FUP(low) "\x3d" low "\x10"
#define PGE(low) "\x31" low "\x10"
#define PGD_TO(low) "\x21" low "\x10"
#define PGD "\x01"
#define OVF "\x02\xf3"
#define TAKEN "\x06"
#define NOT_TAKEN "\x04"
#define STOP_AT(low) FUP(low) PGD
#define KERNEL UINT64_C(0xffff800000000000)

#define BYTES(text) (text), sizeof(text) - 1

struct text {
	const char *bytes;
	size_t size;
};

struct example {
	const char *name;
	struct text code; /* at 0x1000 */
	struct text trace;
	const char *flow; /* the low byte of each address */
	const char *story;
	uint8_t model;
	uint64_t filter_last;
};

static void check(const struct rig *rig, const char *name, const char *flow, const char *story)
{
	char got[256] = "";
	const uint64_t *addresses = (const void *)rig->addresses.data;
	for (size_t i = 0; i < rig->addresses.size / sizeof(*addresses); i++)
		snprintf(got + strlen(got), sizeof(got) - strlen(got), "%s%x", i ? " " : "",
			 (uint8_t)addresses[i]);
	if (strcmp(got, flow) != 0 || strcmp((const char *)rig->story.data, story) != 0)
		fail_msg("%s: ran '%s', with\n%s", name, got, (const char *)rig->story.data);
}

#define TASK "1 task 1\n"

static const struct example examples[] = {
	{"a system call leaves no gap",
	 {BYTES("\x90\x0f\x05\x90\x90")},
	 {BYTES(START PGD PGE("\x03") STOP_AT("\x04"))},
	 "0 1 3",
	 TASK,
	 0,
	 0},
	{"nor does one that restarts",
	 {BYTES("\x0f\x05\x90")},
	 {BYTES(START PGD PGE("\x00") PGD)},
	 "0 0",
	 TASK,
	 0,
	 0},
	{"a signal's handler follows a gap",
	 {BYTES("\x90\x90\x90\x90")},
	 {BYTES(START STOP_AT("\x01") PGE("\x02") STOP_AT("\x03"))},
	 "0 2",
	 TASK "2 gap filtered\n",
	 0,
	 0},
	{"a call leaves the filter",
	 {BYTES("\xe8\x10\0\0\0\x90\x90")},
	 {BYTES(START PGD_TO("\x15") PGE("\x05") STOP_AT("\x06"))},
	 "0 5",
	 TASK "2 gap filtered\n",
	 0,
	 0},
	{"SKL014: it gives no target",
	 {BYTES("\xeb\x01\x90\x90\xc3")},
	 {BYTES(START PGD)},
	 "0",
	 TASK "2 gap filtered\n",
	 0x4e,
	 0x1002},
	{"without SKL014",
	 {BYTES("\xeb\x01\x90\x90\xc3")},
	 {BYTES(START PGD)},
	 "0 3 4",
	 TASK "4 gap filtered\n",
	 0,
	 0x1002},
	{"SKD022: the VM entry ran",
	 {BYTES("\x0f\x01\xc2\x90")},
	 {BYTES(START STOP_AT("\x00"))},
	 "0",
	 TASK,
	 0x4e,
	 0},
	{"SKD007: an OVF cuts a CYC",
	 {BYTES("\x90\x90\x90")},
	 {BYTES(START "\xf7" OVF FUP("\x01") STOP_AT("\x02"))},
	 "1",
	 TASK "1 gap lost\n",
	 0x4e,
	 0},
	{"SKD010: no FUP after an OVF",
	 {BYTES("\x90\x90\x90")},
	 {BYTES(START OVF TAKEN TIP("\x01") STOP_AT("\x02"))},
	 "1",
	 TASK "1 gap lost\n",
	 0,
	 0},
	{"SKZ84: a corrupt TMA",
	 {BYTES("\x90\x90")},
	 {BYTES(START "\x02\x73\x01\x01\x01\x01\x00\xc9" STOP_AT("\x01"))},
	 "0",
	 TASK,
	 0x55,
	 0},
	{"BDM70: a FUP before tracing starts",
	 {BYTES("\x90\x90\x90\x90")},
	 {BYTES(START PGE("\x02") STOP_AT("\x03"))},
	 "2",
	 TASK,
	 0,
	 0},
	{"APL12: a FUP after an OVF, while off",
	 {BYTES("\x90\x90\x90\x90")},
	 {BYTES(START OVF FUP("\x01") PGE("\x02") STOP_AT("\x03"))},
	 "2",
	 TASK "1 gap lost\n",
	 0,
	 0},
	{"BDM64: a wrong bit before an abort",
	 {BYTES("\x74\x02\x74\x00\x90\x90\x90")},
	 {BYTES(START NOT_TAKEN "\x99\x22" FUP("\x04") TIP("\x05") STOP_AT("\x06"))},
	 "0 5",
	 TASK "2 exception 4/0 1004>1005 at 0\n",
	 0x3d,
	 0},
	{"a page fault, with event tracing",
	 {BYTES("\x90\x90\x90\x48\xcf")},
	 {BYTES(START "\x02\x53\x00\x34\x12\0\0\0\0\0\0\x02\x13\x01\x0e" FUP("\x01")
			TIP("\x03") "\x02\x13\x02\x00" TIP("\x01") STOP_AT("\x02"))},
	 "0 3 1",
	 TASK "2 exception 2/14 1001>1003 at 1234\n3 return to 1001\n",
	 0,
	 0},
	{"a block of PEBS items holds no TNT",
	 {BYTES("\x90\x74\x01\x90\x90\x90")},
	 {BYTES(START "\x02\x63\x81\x0c\x06\x06\x06\x06\x02\xb3" FUP("\x01")
			TAKEN STOP_AT("\x05"))},
	 "0 1 4",
	 TASK,
	 0,
	 0},
	{"ptwrite follows its instruction",
	 {BYTES("\x90\xf3\x0f\xae\xe0\x90\x90")},
	 {BYTES(START "\x02\x12\x78\x56\x34\x12" STOP_AT("\x06"))},
	 "0 1 5",
	 TASK "3 mark: ptwrite 0x12345678\n",
	 0,
	 0},
	{"a trigger",
	 {BYTES("\x90\x90\x90")},
	 {BYTES(START "\xd9\xc0\x05\x01\x00" FUP("\x01") STOP_AT("\x02"))},
	 "0 1",
	 TASK "2 mark: trigger 0x5\n",
	 0,
	 0},
	{"a return with a TIP still pops",
	 {BYTES("\xe8\x02\0\0\0\x90\x90\xe8\x01\0\0\0\xf4\xc3\xc3")},
	 {BYTES(START TIP("\x0e") TAKEN STOP_AT("\x06"))},
	 "0 7 d e 5",
	 TASK,
	 0,
	 0},
	{"an endless loop can't take a TNT",
	 {BYTES("\x90\xeb\xfd")},
	 {BYTES(START TAKEN)},
	 "",
	 TASK "1 gap lost\n",
	 0,
	 0},
	{"nothing past the last packet is claimed",
	 {BYTES("\x74\x00\x90\x90\xc3")},
	 {BYTES(START NOT_TAKEN)},
	 "0",
	 TASK,
	 0,
	 0},
	{"a PSB after half a packet",
	 {BYTES("\x74\x00\x90")},
	 {BYTES(START TAKEN "\x59"
			    "\x00\x19\x00" START TAKEN)},
	 "0 0",
	 TASK "2 gap lost\n",
	 0,
	 0},
	{"16-bit code is a gap",
	 {BYTES("\xff\x28\x90\x90")},
	 {BYTES(START "\x99\x00" TIP("\x02") STOP_AT("\x03"))},
	 "0",
	 TASK "2 gap missing\n",
	 0,
	 0},
	{"after damage, half an address is not trusted",
	 {BYTES("\x74\x00\x90\x90\x90")},
	 {BYTES(START TIP("\x02") STOP_AT("\x03") "\x71\x03\x10\0\0\0\0" STOP_AT("\x04"))},
	 "3",
	 TASK "1 gap lost\n",
	 0,
	 0},
	{"jmpabs and eretu",
	 {BYTES("\xd5\x00\xa1\0\0\0\0\0\0\0\0\xf3\x0f\x01\xca\x90")},
	 {BYTES(START TIP("\x0b") TIP("\x0f") STOP_AT("\x0f"))},
	 "0 b",
	 TASK "3 return to 100f\n",
	 0,
	 0},
};

TEST(examples_decode)
{
	for (const struct example *example = examples; example < examples + ARRAY_LENGTH(examples);
	     example++) {
		/* Padding takes the same packets through the fast loop. */
		for (size_t padding = 0; padding <= 32; padding += 32) {
			struct rig rig;
			rig_open(&rig);
			rig_map(&rig, rig.task.space, 0, 0x1000, example->code.bytes,
				example->code.size);
			rig_start(&rig,
				  &(struct pt_options){.processor = {6, example->model},
						       .filters = {{0x1000, example->filter_last}},
						       .filter_count = example->filter_last != 0,
						       .threads = 1});
			succeeds(pt_feed(rig.stream, example->trace.bytes, example->trace.size));
			succeeds(pt_feed(rig.stream, (uint8_t[32]){0}, padding));
			rig_finish(&rig);
			check(&rig, example->name, example->flow, example->story);
			rig_close(&rig);
		}
	}
}

static struct task second_task(struct rig *rig, struct space *shared)
{
	struct task task = {.pid = 2, .tid = 2};
	succeeds(space_create(rig->builder, shared, &task.space));
	return task;
}

TEST(switches_and_events_apply_where_tracing_resumes)
{
	struct rig rig;
	rig_open(&rig);
	struct task other = second_task(&rig, NULL);
	rig_map(&rig, rig.task.space, 0, 0x1000, BYTES("\x90\x90\x0f\x05"));
	rig_map(&rig, other.space, 0, 0x1000, BYTES("\x31\xc0\x0f\x05"));
	rig_start(&rig, &(struct pt_options){.threads = 1});
	succeeds(pt_switch(rig.stream, 15, &(struct task){.pid = 9, .tid = 9}));
	succeeds(pt_switch(rig.stream, 16, &other));
	succeeds(pt_event(
		rig.stream,
		&(struct trail_event){.kind = TRAIL_EVENT_EXEC, .time = 17, .text = "new"}));
	succeeds(pt_switch(rig.stream, 99, &(struct task){0}));
	succeeds(pt_feed(rig.stream, BYTES(PSB TSC("\x0a") "\x7d\x00\x10\0\0\0\0" PSBEND TSC("\x14")
						   PGD PGE("\x00") PGD)));
	rig_finish(&rig);
	check(&rig, "user", "0 1 2 0 2", TASK "4 task 0\n4 task 2\n4 event: new\n6 task 0\n");
	rig_close(&rig);
}

TEST(a_switch_applies_at_once_in_the_kernel)
{
	struct rig rig;
	rig_open(&rig);
	struct task other = second_task(&rig, rig.task.space);
	rig_map(&rig, rig.task.space, 0, KERNEL + 0x1000,
		BYTES("\xe8\x03\0\0\0\x48\x0f\x07\x74\x00\xc3"));
	rig_map(&rig, other.space, 0, 0x1020, BYTES("\x0f\x05"));
	rig_start(&rig, &(struct pt_options){.threads = 1});
	succeeds(pt_switch(rig.stream, 15, &other));
	succeeds(pt_feed(rig.stream, BYTES(KERNEL_START("\x0a") NOT_TAKEN TSC("\x14") TAKEN
					   "\x6d\x20\x10\0\0\0\0" PGD)));
	rig_finish(&rig);
	check(&rig, "kernel", "0 8 a 5 20", TASK "3 task 2\n5 return to 1020\n");
	rig_close(&rig);
}

TEST(code_that_is_replaced_is_decoded_by_time)
{
	struct rig rig;
	rig_open(&rig);
	rig_map(&rig, rig.task.space, 15, 0x1001, BYTES("\x31\xc0"));
	rig_map(&rig, rig.task.space, 0, 0x1000, BYTES("\x90\x90\x90\x0f\x05\xeb\xf9"));
	rig_start(&rig, &(struct pt_options){.threads = 1});
	succeeds(pt_feed(rig.stream, BYTES(PSB TSC("\x0a") "\x7d\x00\x10\0\0\0\0" PSBEND PGD TSC(
					     "\x14") PGE("\x05") PGD)));
	rig_finish(&rig);
	check(&rig, "replaced", "0 1 2 3 5 0 1 3", TASK);
	rig_close(&rig);
}

/* So many views of the code make a thread clear its graph, here with a call open. */
TEST(thousands_of_processes_take_turns)
{
	enum {
		PROCESSES = 5000,
		TURNS = 80000
	};
	struct rig rig;
	rig_open(&rig);
	rig_map(&rig, rig.task.space, 0, 0x1000, BYTES("\xe8\x02\0\0\0\xeb\xf9\x0f\x05\xc3"));
	static struct space *spaces[PROCESSES];
	for (size_t i = 0; i < PROCESSES; i++)
		succeeds(space_fork(rig.task.space, 0, &spaces[i]));
	rig_start(&rig, &(struct pt_options){.threads = 1});
	succeeds(pt_feed(rig.stream, BYTES(START PGD)));
	for (uint32_t turn = 1; turn <= TURNS; turn++) {
		uint8_t packets[] = TSC("\0") PGE("\x09") TAKEN PGD;
		store_le(packets + 1, turn, sizeof(turn));
		struct task task = {.tid = turn % PROCESSES + 2, .space = spaces[turn % PROCESSES]};
		succeeds(pt_switch(rig.stream, turn, &task));
		succeeds(pt_feed(rig.stream, packets, sizeof(packets) - 1));
	}
	rig_finish(&rig);
	assert_int_equal(rig.totals.track.instructions, 2 + 4 * TURNS);
	assert_int_equal(rig_count(&rig, " gap "), 0);
	assert_int_equal(rig_count(&rig, " task "), 1 + TURNS);
	rig_close(&rig);
}

TEST(a_fork_has_only_what_was_mapped_before_it)
{
	struct rig rig;
	rig_open(&rig);
	rig_map(&rig, rig.task.space, 1, 0x1000, BYTES("old!"));
	rig_map(&rig, rig.task.space, 9, 0x1002, BYTES("new"));
	struct space *child = NULL;
	succeeds(space_fork(rig.task.space, 5, &child));
	uint8_t bytes[8];
	assert_int_equal(space_read(child, 20, 0x1000, bytes, sizeof(bytes)), 4);
	assert_memory_equal(bytes, "old!", 4);
	assert_int_equal(space_read(rig.task.space, 20, 0x1000, bytes, sizeof(bytes)), 5);
	assert_memory_equal(bytes, "olnew", 5);
	rig_close(&rig);
}

TEST(a_break_is_a_gap_unless_tracing_was_off)
{
	struct rig rig;
	rig_open(&rig);
	rig_map(&rig, rig.task.space, 0, 0x1000, BYTES("\x74\x00\x90"));
	rig_start(&rig, &(struct pt_options){.threads = 2});
	succeeds(pt_feed(rig.stream, BYTES(START TAKEN "\x2d")));
	succeeds(pt_break(rig.stream, "lost"));
	succeeds(pt_feed(rig.stream, BYTES(TAKEN START TAKEN STOP_AT("\x03"))));
	succeeds(pt_break(rig.stream, NULL));
	rig_finish(&rig);
	check(&rig, "break", "0 0 2", TASK "2 gap lost\n");
	rig_close(&rig);
}

TEST(a_track_takes_ranges)
{
	struct rig rig;
	rig_open(&rig);
	rig_map(&rig, rig.task.space, 0, 0x1000, BYTES("\x90\x74\x00\x31\xc0\xc3\x90"));
	rig_map(&rig, rig.task.space, 0, 0x2010, BYTES("\x00\xf0\x20\xe3\x1e\xff\x2f\x01"));
	struct track *track = NULL;
	succeeds(track_create(rig.builder, 1, &track));
	track_enter(track, &rig.task);
	assert_true(track_range(track, TRAIL_ISA_X86_64, 0x1000, 0x1005));
	assert_true(track_through(track, TRAIL_ISA_X86_64, 0x1003, 0x1005));
	assert_false(track_range(track, TRAIL_ISA_X86_64, 0x1003, 0x1004));
	assert_false(track_through(track, TRAIL_ISA_X86_64, 0x1005, 0x1006));
	succeeds(track_flush(track));
	assert_false(track_range(track, TRAIL_ISA_X86_64, 0x3000, 0x3001));
	assert_true(track_range_not_taken(track, TRAIL_ISA_ARM, 0x2010, 0x2018));
	succeeds(track_flush(track));
	track_destroy(track);
	rig_finish(&rig);
	check(&rig, "ranges", "0 1 3 3 5 10 14", TASK "6 gap missing\n");

	struct trail_cursor *cursor = NULL;
	const struct trail_step *step = NULL;
	succeeds(trail_cursor_create_at_end(rig.trail, 1, &cursor));
	succeeds(trail_cursor_prev(cursor, &step));
	assert_int_equal(step->block->ending, TRAIL_ENDING_BRANCH);
	trail_cursor_destroy(cursor);
	rig_close(&rig);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(examples_decode),
		cmocka_unit_test(switches_and_events_apply_where_tracing_resumes),
		cmocka_unit_test(a_switch_applies_at_once_in_the_kernel),
		cmocka_unit_test(code_that_is_replaced_is_decoded_by_time),
		cmocka_unit_test(thousands_of_processes_take_turns),
		cmocka_unit_test(a_fork_has_only_what_was_mapped_before_it),
		cmocka_unit_test(a_break_is_a_gap_unless_tracing_was_off),
		cmocka_unit_test(a_track_takes_ranges),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
