/* The few libc functions that the compiler, the runtime and Zydis call. */
#include <stdint.h>
#include <string.h>

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */

typedef uint64_t unaligned_word __attribute__((aligned(1), may_alias));

/* Below this, a loop beats the start-up cost of a rep instruction. */
#define SHORT_BYTES 512

void *memcpy(void *to, const void *from, size_t size)
{
	uint8_t *at = to;
	const uint8_t *source = from;
	if (size > SHORT_BYTES) {
		__asm__ volatile("rep movsb" : "+D"(at), "+S"(source), "+c"(size) : : "memory");
		return to;
	}
	for (; size >= 8; size -= 8, at += 8, source += 8)
		*(unaligned_word *)at = *(const unaligned_word *)source;
	while (size--)
		*at++ = *source++;
	return to;
}

void *memmove(void *to, const void *from, size_t size)
{
	if ((uintptr_t)to - (uintptr_t)from >= size)
		return memcpy(to, from, size);
	uint8_t *at = to;
	const uint8_t *source = from;
	for (; size >= 8; size -= 8)
		*(unaligned_word *)(at + size - 8) = *(const unaligned_word *)(source + size - 8);
	while (size--)
		at[size] = source[size];
	return to;
}

void *memset(void *to, int value, size_t size)
{
	uint8_t *at = to;
	if (size > SHORT_BYTES) {
		__asm__ volatile("rep stosb" : "+D"(at), "+c"(size) : "a"(value) : "memory");
		return to;
	}
	for (; size >= 8; size -= 8, at += 8)
		*(unaligned_word *)at = (uint8_t)value * UINT64_C(0x0101010101010101);
	while (size--)
		*at++ = (uint8_t)value;
	return to;
}

int memcmp(const void *left, const void *right, size_t size)
{
	const uint8_t *a = left;
	const uint8_t *b = right;
	for (size_t i = 0; i < size; i++) {
		if (a[i] != b[i])
			return a[i] - b[i];
	}
	return 0;
}

size_t strlen(const char *text)
{
	size_t length = 0;
	while (text[length])
		length++;
	return length;
}

int strcmp(const char *left, const char *right)
{
	while (*left && *left == *right) {
		left++;
		right++;
	}
	return (uint8_t)*left - (uint8_t)*right;
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
