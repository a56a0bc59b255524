#include "engine/runtime/identity.h"

#include <errno.h>
#include <string.h>

#include "engine/runtime/guest_memory.h"
#include "engine/sys.h"
#include "engine/text.h"

static char program_path[PATH_BYTES];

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
	if (!program_path[0])
		text_append(program_path, name);
}

const char *identity_program_path(void)
{
	return program_path;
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
	size_t length = strlen(program_path);
	length = length < (size_t)size ? length : (size_t)size;
	return guest_write(buffer, program_path, length) ? (long)length : -EFAULT;
}
