#include "engine/runtime/identity.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#include "engine/runtime/guest_memory.h"
#include "engine/sys.h"
#include "engine/text.h"

static char program_path[PATH_BYTES];
static struct stat program_status;

/* Like /proc/self/exe, it follows a file that is renamed or removed. Anyone may read the link, but
 * only a process with CAP_CHECKPOINT_RESTORE may open it. */
static char mapping_link[64];

void identity_path_of(int file, char path[PATH_BYTES])
{
	char link[64];
	text_append_number(text_append(link, "/proc/thread-self/fd/"), (uint64_t)file);
	long length = SYS(readlink, link, path, PATH_BYTES - 1);
	path[length < 0 ? 0 : length] = '\0';
}

void identity_set_program(int file, const char *name)
{
	identity_path_of(file, program_path);
	SYS(fstat, file, &program_status);
	if (!program_path[0])
		text_append(program_path, name);
}

static char *append_hexadecimal(char *at, uint64_t number)
{
	for (int shift = (63 - __builtin_clzll(number | 1)) & ~3; shift >= 0; shift -= 4)
		*at++ = "0123456789abcdef"[number >> shift & 15];
	*at = '\0';
	return at;
}

void identity_set_mapping(const struct region *code)
{
	if (!code)
		return;
	char *at =
		append_hexadecimal(text_append(mapping_link, "/proc/self/map_files/"), code->start);
	append_hexadecimal(text_append(at, "-"), code->end);
}

static bool leads_to_program(const char *path)
{
	struct stat status = {0};
	return SYS(stat, path, &status) == 0 && status.st_ino == program_status.st_ino &&
	       status.st_dev == program_status.st_dev;
}

const char *identity_program_path(void)
{
	return leads_to_program(program_path) || !leads_to_program(mapping_link) ? program_path
										 : mapping_link;
}

bool identity_names_program(const struct thread *thread, const char *path)
{
	/* After an attach, the kernel's own answer is right. */
	if (!program_path[0] || strcmp(text_file_name(path), "exe") != 0)
		return false;
	char by_number[64];
	text_append(text_append_number(text_append(by_number, "/proc/"), thread->pid), "/exe");
	return !strcmp(path, "/proc/self/exe") || !strcmp(path, "/proc/thread-self/exe") ||
	       !strcmp(path, by_number);
}

long identity_read_link(uint64_t buffer, int size)
{
	if (size <= 0)
		return -EINVAL;
	char moved[PATH_BYTES];
	long moved_length = leads_to_program(program_path)
				    ? 0
				    : SYS(readlink, mapping_link, moved, sizeof(moved));
	const char *path = moved_length > 0 ? moved : program_path;
	size_t length = moved_length > 0 ? (size_t)moved_length : strlen(program_path);
	length = length < (size_t)size ? length : (size_t)size;
	return guest_write(buffer, path, length) ? (long)length : -EFAULT;
}
