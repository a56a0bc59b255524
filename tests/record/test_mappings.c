#include <elf.h>
#include <fcntl.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "fuzz/mutants.h"
#include "fuzz/recorder_targets.h"
#include "record/target.h"

static const char lines[] =
	"400-500 r--p 00000000 08:01 77 /no/such/a b (deleted)\n"
	"500-600 r-xp 00000100 08:01 77                   /no/such/a b (deleted)\n"
	"7000-8000 rw-p 00000000 00:00 0 \n"
	"9000-a000 rw-s 00000000 103:02 5 /no/such/shared\n"
	"b000-c000 rwxp 00000000 00:00 0\n"
	"ffffffffff600000-ffffffffff601000 --xp 00000000 00:00 0 [vsyscall]\n";

static struct trail_error *parse(const char *text, struct target_mappings *out)
{
	FILE *maps = fmemopen((void *)text, strlen(text), "r");
	REQUIRE(maps);
	struct trail_error *err = target_parse_mappings(maps, -1, out);
	fclose(maps);
	return err;
}

TEST(executable_and_shared_lines_are_kept)
{
	struct target_mappings found = {0};
	succeeds(parse(lines, &found));
	REQUIRE(found.count == 3);
	const struct attached_mapping *items = found.items;
	assert_true(items[0].start == 0x500 && items[0].end == 0x600 && items[0].offset == 0x100);
	assert_int_equal(items[0].protection, PROT_READ | PROT_EXEC);
	assert_string_equal(items[0].module.path, "/no/such/a b");
	assert_true(items[1].is_shared && items[1].start == 0x9000);
	assert_int_equal(items[2].protection, PROT_READ | PROT_WRITE | PROT_EXEC);
	free(found.items);
}

TEST(a_line_that_is_cut_short_is_refused)
{
	static const char whole[] = "500-600 r-xp 00000100 08:01 7";
	for (size_t length = 1; length < strlen(whole); length++) {
		AUTO_FREE char *text = strndup(whole, length);
		struct target_mappings found = {0};
		REQUIRE(text);
		fails(parse(text, &found), TRAIL_ERROR_UNSUPPORTED, "mappings");
	}
}

TEST(this_process_has_its_own_file_and_the_vdso)
{
	int memory = open("/proc/self/mem", O_RDONLY);
	struct target_mappings found = {0};
	succeeds(target_read_mappings(getpid(), memory, &found));
	assert_int_equal(found.vdso, getauxval(AT_SYSINFO_EHDR));

	struct stat status;
	REQUIRE(stat("/proc/self/exe", &status) == 0);
	const struct attached_mapping *own = NULL;
	for (size_t i = 0; i < found.count; i++)
		if (found.items[i].start <= (uintptr_t)parse &&
		    (uintptr_t)parse < found.items[i].end)
			own = &found.items[i];
	REQUIRE(own && own->is_module && own->module.build_id_size > 0);
	assert_int_equal(own->module.file_size, status.st_size);
	free(found.items);
	close(memory);
}

TEST(mutants_break_no_promise)
{
	struct {
		char lines[0x400];
		Elf64_Ehdr file;
		Elf64_Phdr segments[2];
		Elf64_Nhdr note;
		char body[12];
	} process = {
		.file = {.e_ident = ELFMAG, .e_phoff = 64, .e_phnum = 2},
		.segments = {{.p_type = PT_LOAD}, {PT_NOTE, .p_vaddr = 176, .p_filesz = 24}},
		.note = {4, 8, NT_GNU_BUILD_ID},
		.body = "GNU\0buildid",
	};
	memcpy(process.lines, lines, sizeof(lines));
	assert_in_range(feed_mutants(fuzz_mappings, &process, sizeof(process), 5000), 1000, 4900);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(executable_and_shared_lines_are_kept),
		cmocka_unit_test(a_line_that_is_cut_short_is_refused),
		cmocka_unit_test(this_process_has_its_own_file_and_the_vdso),
		cmocka_unit_test(mutants_break_no_promise),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
