/* The recorder's side of qemu-user on made-up logs and programs, whole and damaged. */
#include <backtrail/trail.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "../fuzz/qemu_user_target.h"
#include "isa/classify.h"
#include "isa/linux.h"
#include "qemu/drain.h"
#include "qemu/user_shared.h"

#include <cmocka.h>

#define MUTATIONS 1500

struct input {
	uint8_t bytes[2048];
	size_t size;
};

static void put(struct input *input, const void *bytes, size_t size)
{
	memcpy(input->bytes + input->size, bytes, size);
	input->size += size;
}

static void put_record(struct input *input, unsigned kind, const void *body, size_t size)
{
	put(input, &(uint32_t){SHARED_RECORD(kind, 1 + size / 4)}, 4);
	put(input, body, size);
}

static void put_event(struct input *input, const struct trail_event *event)
{
	put_record(input, SHARED_EVENT, event, sizeof(*event));
}

static struct input sample_logs(void)
{
	struct input input = {.size = sizeof(uint16_t)};
	struct {
		struct shared_block head;
		uint8_t data[16];
	} block = {{0x1000, 1, 0, 12, 3, TRAIL_ISA_AARCH64, TRAIL_ENDING_NONE, 0}, {4, 4, 4}};
	put_record(&input, USER_REGION, &(struct user_region){0x1000, 0x1000, 0},
		   sizeof(struct user_region));
	put_record(&input, SHARED_BLOCK, &block, sizeof(block));
	input.bytes[0] = (uint8_t)(input.size / 4);

	put_event(&input, &(struct trail_event){.kind = TRAIL_EVENT_CONTEXT, .context = {7, 7}});
	put_event(&input,
		  &(struct trail_event){.kind = TRAIL_EVENT_MAP, .map = {0x1000, 0x1000, 0, 1}});
	put(&input, (uint32_t[]){FLOW_WORD(0, 3), FLOW_WORD(0, 2)}, 8);
	put_record(&input, SHARED_ACCESS, &(struct shared_access){8, {5}, 1, 4, true},
		   sizeof(struct shared_access));
	put_record(&input, SHARED_RUNS, &(uint32_t){FLOW_WORD(0, 3)}, 4);
	put_record(&input, USER_SPAWN, &(struct user_spawn){USER_NO_LOG, USER_NO_LOG, 0, 0},
		   sizeof(struct user_spawn));
	put_event(&input, &(struct trail_event){.kind = TRAIL_EVENT_EXIT, .exit = {true, 3, 0}});
	return input;
}

static struct input sample_program(void)
{
	struct input input = {0};
	Elf32_Ehdr header = {{ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS32, ELFDATA2LSB},
			     .e_type = ET_EXEC,
			     .e_machine = EM_ARM,
			     .e_phoff = sizeof(header),
			     .e_phnum = 1};
	Elf32_Phdr segment = {PT_INTERP, sizeof(header) + sizeof(segment), .p_filesz = 4};
	put(&input, &header, sizeof(header));
	put(&input, &segment, sizeof(segment));
	put(&input, "/ld", 4);
	return input;
}

static void a_thread_with_no_log_is_a_gap(void **state)
{
	(void)state;
	char path[] = "/tmp/backtrail-test-XXXXXX";
	close(mkstemp(path));
	struct input input = sample_logs();
	struct trail *trail = NULL;
	assert_null(qemu_user_record_logs(input.bytes, input.size, path));
	assert_null(trail_open(path, &trail));
	unlink(path);
	assert_int_equal(trail_info(trail)->instructions, 8);
	assert_int_equal(trail_stream_count(trail), 2);
	assert_int_equal(trail_info(trail)->gaps, 1);
	assert_int_equal(trail_stream_find(trail, 1)->exit->exit.code, 3);
	trail_close(trail);
}

static void runs_that_were_never_counted_are_found(void **state)
{
	(void)state;
	static struct shared_log log;
	const uint32_t words[] = {1, 1, FLOW_WORD(5, 1), FLOW_WORD(6, 2), 0, FLOW_WORD(7, 1)};
	memcpy(log.words, words, sizeof(words));
	log.written = 2;
	struct flow_drain flow = {.log = &log};
	flow_drain_count_rest(&flow);
	assert_int_equal(log.written, 2);
	log.uncounted_end = SHARED_PAGE_WORDS;
	flow_drain_count_rest(&flow);
	assert_int_equal(log.written, 4);
}

static void damage_is_survived(void **state)
{
	(void)state;
	const struct input samples[] = {sample_logs(), sample_program()};
	unsigned seed = 1;
	for (size_t which = 0; which < 2; which++) {
		unsigned accepted = 0;
		assert_true(fuzz_qemu_user(samples[which].bytes, samples[which].size));
		for (unsigned i = 0; i < MUTATIONS; i++) {
			struct input input = samples[which];
			for (unsigned k = 0; k <= i % 8; k++)
				input.bytes[(size_t)rand_r(&seed) % input.size] =
					(uint8_t)rand_r(&seed);
			accepted += fuzz_qemu_user(input.bytes, input.size);
		}
		assert_in_range(accepted, 1, MUTATIONS - 1);
	}
}

static void any_bytes_are_classified_within_their_size(void **state)
{
	(void)state;
	unsigned seed = 2;
	for (unsigned i = 0; i < 100000; i++) {
		size_t size = 1 + i % 8;
		uint8_t *bytes = malloc(size);
		for (size_t k = 0; k < size; k++)
			bytes[k] = (uint8_t)(rand_r(&seed) >> 8);
		struct isa_class class;
		if (isa_classify(i / 8 % (TRAIL_ISA_S390X + 1), bytes, size, 0x10000, &class)) {
			assert_in_range(class.length, 1, size);
			assert_true(class.ending != TRAIL_ENDING_BRANCH || class.conditional);
		}
		free(bytes);
	}
}

static void system_calls_have_each_isas_numbers(void **state)
{
	(void)state;
	for (enum trail_isa isa = TRAIL_ISA_X86_64; isa <= TRAIL_ISA_S390X; isa++) {
		unsigned masks = 0;
		for (uint32_t number = 0; number < USER_CALLS_MAX; number++) {
			const struct syscall_info *call = linux_syscall_to_print(isa, number);
			bool is_mask = call && strcmp(call->name, "rt_sigprocmask") == 0;
			assert_int_equal(linux_is_rt_sigprocmask(isa, number), is_mask);
			masks += is_mask;
		}
		assert_int_equal(masks, 1);
		assert_string_equal(linux_syscall_to_print(isa, 435)->name, "clone3");
	}
	assert_string_equal(linux_syscall_to_print(TRAIL_ISA_ARM, 195)->arguments,
			    "sp"); /* stat64 */
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_thread_with_no_log_is_a_gap),
		cmocka_unit_test(runs_that_were_never_counted_are_found),
		cmocka_unit_test(damage_is_survived),
		cmocka_unit_test(any_bytes_are_classified_within_their_size),
		cmocka_unit_test(system_calls_have_each_isas_numbers),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
