#include "engine/runtime/vsyscall.h"

#include <fcntl.h>
#include <string.h>

#include "engine/attachment.h"
#include "engine/runtime/settings.h"
#include "engine/sys.h"

#define PAGE_ADDRESS 0xffffffffff600000
#define ENTRY_BYTES 1024
#define MOVE_BYTES 7

/* Only the list of mappings tells, and the page is the last in it. */
static bool kernel_has_page(void)
{
	static const char name[] = "[vsyscall]\n";
	long file = SYS(open, "/proc/self/maps", O_RDONLY | O_CLOEXEC);
	if (file < 0)
		return false;
	char text[1024] = "";
	size_t matched = 0;
	for (long size; (size = SYS(read, file, text, sizeof(text))) > 0;) {
		for (long i = 0; i < size; i++)
			matched = name[matched] && text[i] == name[matched] ? matched + 1 : 0;
	}
	SYS(close, file);
	return !name[matched];
}

size_t vsyscall_code(uint64_t pc, uint8_t *out)
{
	static const uint16_t numbers[] = {SYS_gettimeofday, SYS_time, SYS_getcpu};
	uint64_t entry = (pc - PAGE_ADDRESS) / ENTRY_BYTES;
	uint64_t offset = pc % ENTRY_BYTES;
	if (entry >= sizeof(numbers) / sizeof(*numbers) ||
	    (offset != 0 && offset != MOVE_BYTES && offset != MOVE_BYTES + SYSCALL_BYTES) ||
	    (!settings.replays && !kernel_has_page()))
		return 0;

	/* mov $number, %rax; syscall; ret */
	const uint8_t code[] = {
		0x48, 0xc7, 0xc0, (uint8_t)numbers[entry], (uint8_t)(numbers[entry] >> 8), 0, 0,
		0x0f, 0x05, 0xc3};
	memcpy(out, code + offset, sizeof(code) - offset);
	return sizeof(code) - offset;
}
