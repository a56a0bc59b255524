#include "engine/runtime/zydis_link.h"

#include <cpuid.h>
#include <fcntl.h>
#include <string.h>

#include "engine/runtime/elf_image.h"
#include "engine/runtime/fs_base.h"
#include "engine/runtime/thread.h"
#include "engine/sys.h"

#define VECTOR_FEATURES 0xe6 /* SSE, AVX and AVX-512 */

#define ZYDIS_FUNCTIONS(X) \
	X(ZydisDecoderInit) \
	X(ZydisDecoderEnableMode) \
	X(ZydisDecoderDecodeInstruction) \
	X(ZydisDecoderDecodeFull) \
	X(ZydisRegisterGetClass) \
	X(ZydisRegisterGetId) \
	X(ZydisRegisterGetLargestEnclosing)

#define DEFINE_JUMP(name) \
	__attribute__((used)) static uint64_t address_of_##name; \
	__asm__(".pushsection .text; .globl " #name "; " #name ": jmp *address_of_" #name \
		"(%rip); .popsection");
ZYDIS_FUNCTIONS(DEFINE_JUMP)

bool fs_base_has_instructions;

static uint64_t vector_features;
static uint64_t guest_fs_base;
static uint64_t thread_block[8];
static uint8_t guest_vectors[4096] __attribute__((aligned(64)));

static void missing_import(void)
{
	runtime_fail("Zydis failed, or needs more of libc than the runtime has",
		     "please report this, with the version of libZydis");
}

bool zydis_load(const char *path, uint64_t below, bool has_fs_instructions)
{
	const struct elf_import imports[] = {
		{"memcpy", memcpy}, {"memmove", memmove}, {"memset", memset},
		{"memcmp", memcmp}, {"strlen", strlen},	  {NULL, missing_import},
	};
	struct elf_image image;
	long file = SYS(open, path, O_RDONLY | O_CLOEXEC);
	if (file < 0)
		return false;
	long result = elf_image_map((int)file, (struct elf_wish){0, below}, &image);
	SYS(close, file);
	if (result < 0)
		return false;
	static struct residue_area area;
	residue_add(&area, image.start, image.end - image.start);
	if (!elf_image_relocate(&image, imports))
		return false;

	bool complete = true;
#define FIND(name) \
	address_of_##name = elf_image_symbol(&image, #name); \
	complete &= address_of_##name != 0;
	ZYDIS_FUNCTIONS(FIND)

	unsigned eax, ebx, ecx, edx;
	__cpuid(1, eax, ebx, ecx, edx);
	vector_features = ecx & bit_OSXSAVE ? VECTOR_FEATURES : 0;
	fs_base_has_instructions = has_fs_instructions;
	return complete;
}

void zydis_enter(void)
{
	guarded_save_vectors(guest_vectors, vector_features);
	guest_fs_base = fs_base_read();
	fs_base_write((uint64_t)thread_block);
}

void zydis_leave(void)
{
	fs_base_write(guest_fs_base);
	guarded_load_vectors(guest_vectors, vector_features);
}
