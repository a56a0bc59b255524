/* A deterministic mix of calls, tail calls and recursion. It prints how often each function ran. */
#include <stdio.h>

#include "probe.h"

static struct {
	unsigned mix, hash, hash_twice, fibonacci, is_even, is_odd, round_of_work;
} calls;

static FUNCTION unsigned mix(unsigned value)
{
	calls.mix++;
	for (unsigned bits = value % 7; bits > 0; bits--)
		value = value * 33 + bits;
	return value;
}

static FUNCTION unsigned hash(unsigned value)
{
	calls.hash++;
	return value % 3 ? mix(value) + 1 : value;
}

static FUNCTION unsigned hash_twice(unsigned value)
{
	calls.hash_twice++;
	return mix(hash(value));
}

static FUNCTION unsigned fibonacci(unsigned n)
{
	calls.fibonacci++;
	unsigned sum = n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
	__asm__ volatile("" : "+r"(sum));
	return sum;
}

static unsigned is_odd(unsigned n);

static FUNCTION unsigned is_even(unsigned n)
{
	calls.is_even++;
	return n ? !is_odd(n - 1) : 0;
}

static FUNCTION unsigned is_odd(unsigned n)
{
	calls.is_odd++;
	return n ? !is_even(n - 1) : 1;
}

static FUNCTION unsigned round_of_work(unsigned n)
{
	calls.round_of_work++;
	return hash_twice(n) + fibonacci(n * 5 % 11) + is_even(n);
}

int main(void)
{
	for (unsigned i = 0; i < 30; i++)
		round_of_work(i);
#define PRINT(name) printf(#name " %u\n", calls.name)
	PRINT(mix);
	PRINT(hash);
	PRINT(hash_twice);
	PRINT(fibonacci);
	PRINT(is_even);
	PRINT(is_odd);
	PRINT(round_of_work);
	return 0;
}
