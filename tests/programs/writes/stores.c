/* Stores into `arena` in every way, at seeded places. Step N stores only the byte N, and then
 * prints its function and the arena, so the output tells who wrote each byte. */
#include <immintrin.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define ARENA_BYTES 96
#define WIDEST 64
#define STEPS 250
#define STORE(name) \
	__attribute__((noipa)) static void name(uint8_t *at, uint64_t word, uint64_t mask)
#define NEEDS(feature) __attribute__((target(feature)))
#define RUN(text, ...) \
	__asm__ volatile(text : "+D"(at), "+a"(word), "+d"(mask) : : "memory", "cc", ##__VA_ARGS__)

uint8_t arena[ARENA_BYTES + WIDEST];
uint8_t filled[WIDEST];

STORE(by_byte)
{
	RUN("mov %%al, (%%rdi)");
}
STORE(by_word)
{
	RUN("mov %%rax, (%%rdi)");
}
STORE(by_index)
{
	RUN("mov $3, %%ecx; mov %%eax, -20(%%rdi,%%rcx,8)", "rcx");
}
STORE(by_rcx)
{
	RUN("mov %%rdi, %%rcx; mov %%ax, (%%rcx)", "rcx");
}
STORE(by_r11)
{
	RUN("mov %%rdi, %%r11; mov $1, %%ecx; mov %%eax, (%%r11,%%rcx)", "r11", "rcx");
}
STORE(by_constant_address)
{
	RUN("mov %%eax, arena+40(%%rip)");
}
STORE(by_fs)
{
	RUN("sub %%fs:0, %%rdi; mov %%rax, %%fs:(%%rdi)");
}
STORE(by_exchange)
{
	RUN("xchg %%rax, (%%rdi)");
}
STORE(by_cmpxchg)
{
	RUN("mov %%eax, %%ecx; mov (%%rdi), %%al; and $1, %%edx; add %%dl, %%al; lock cmpxchg "
	    "%%cl, (%%rdi)",
	    "rcx");
}
STORE(by_push)
{
	RUN("mov %%rsp, %%rcx; lea 8(%%rdi), %%rsp; push %%rax; mov %%rcx, %%rsp", "rcx");
}
STORE(by_pop)
{
	RUN("lea -128(%%rsp), %%rsp; push %%rax; pop (%%rdi); lea 128(%%rsp), %%rsp");
}
STORE(by_stos)
{
	RUN("stosl");
}
STORE(by_rep_stos)
{
	RUN("mov %%edx, %%ecx; and $7, %%ecx; rep stosq", "rcx");
}
STORE(by_rep_movs)
{
	RUN("lea filled(%%rip), %%rsi; mov %%edx, %%ecx; and $63, %%ecx; rep movsb", "rcx", "rsi");
}
STORE(by_rep_downwards)
{
	RUN("add $60, %%rdi; mov %%edx, %%ecx; and $15, %%ecx; std; rep stosl; cld", "rcx");
}
STORE(by_sse)
{
	RUN("movups filled(%%rip), %%xmm0; movups %%xmm0, (%%rdi)", "xmm0");
}
STORE(by_x87)
{
	RUN("fildq filled(%%rip); fistpq (%%rdi)");
}
STORE(by_maskmovdqu)
{
	RUN("movups filled(%%rip), %%xmm0; movq %%rdx, %%xmm1; maskmovdqu %%xmm1, %%xmm0; sfence",
	    "xmm0", "xmm1");
}
NEEDS("avx2") STORE(by_avx_mask)
{
	RUN("vmovups filled(%%rip), %%ymm0; vmovq %%rdx, %%xmm1; vpmovsxbd %%xmm1, %%ymm1; "
	    "vpmaskmovd %%ymm0, %%ymm1, (%%rdi); vzeroupper",
	    "xmm0", "xmm1");
}
NEEDS("avx512bw") STORE(by_avx512_mask)
{
	RUN("vmovups filled(%%rip), %%zmm16; kmovq %%rdx, %%k1; vmovdqu8 %%zmm16, (%%rdi)%{%%k1%}",
	    "xmm16", "k1");
}
NEEDS("avx512bw") STORE(by_scatter)
{
	RUN("vmovups filled(%%rip), %%zmm16; and $0x3b3b3b3b, %%edx; vmovd %%edx, %%xmm17; "
	    "vpmovzxbd %%xmm17, %%zmm17; kmovw %%edx, %%k1; vpscatterdd %%zmm16, "
	    "(%%rdi,%%zmm17)%{%%k1%}",
	    "xmm16", "xmm17", "k1");
}

STORE(by_kernel)
{
	int ends[2];
	(void)word;
	if (pipe(ends) || write(ends[1], filled, 1 + mask % 32) < 0 ||
	    read(ends[0], at, WIDEST) < 0)
		abort();
	close(ends[0]);
	close(ends[1]);
}

#define WAY(name) \
	{ \
#name, name \
	}

/* Those that need AVX2, and then AVX-512, come last. */
static const struct {
	const char *name;
	void (*store)(uint8_t *at, uint64_t word, uint64_t mask);
} ways[] = {
	WAY(by_byte),	  WAY(by_word),	    WAY(by_index),
	WAY(by_rcx),	  WAY(by_r11),	    WAY(by_constant_address),
	WAY(by_fs),	  WAY(by_exchange), WAY(by_cmpxchg),
	WAY(by_push),	  WAY(by_pop),	    WAY(by_stos),
	WAY(by_rep_stos), WAY(by_rep_movs), WAY(by_rep_downwards),
	WAY(by_sse),	  WAY(by_x87),	    WAY(by_maskmovdqu),
	WAY(by_kernel),	  WAY(by_avx_mask), WAY(by_avx512_mask),
	WAY(by_scatter),
};

int main(int count, char **arguments)
{
	size_t usable = sizeof(ways) / sizeof(*ways) - (__builtin_cpu_supports("avx512bw") ? 0
							: __builtin_cpu_supports("avx2")   ? 2
											   : 3);
	uint64_t state = count > 1 ? strtoull(arguments[1], NULL, 10) : 0;
	for (unsigned step = 1; step <= STEPS; step++) {
		state = state * 6364136223846793005u + 1442695040888963407u;
		memset(filled, (int)step, sizeof(filled));
		ways[step % usable].store(arena + (state >> 40) % ARENA_BYTES,
					  step * 0x0101010101010101u, state ^ state >> 29);
		printf("%s ", ways[step % usable].name);
		for (size_t i = 0; i < sizeof(arena); i++)
			printf("%02x", arena[i]);
		putchar('\n');
	}
	return 0;
}
