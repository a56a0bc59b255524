/* Each function prints its call as `history --calls --args` should show it. */
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#define KEPT __attribute__((noinline, used))

enum colour {
	RED = -2,
	GREEN = 200,
	BLUE
};
struct pair {
	int a, b;
};
struct mixed {
	double x;
	long n;
};
struct floats {
	float x, y, z;
};
struct big {
	long items[3];
	struct pair inner;
};
struct bits {
	unsigned low : 3;
	int middle : 7;
	bool top : 1;
};
struct __attribute__((packed)) tight {
	char c;
	long n;
};
struct wide {
	long first, second;
};

KEPT long integers(signed char a, unsigned short b, int c, unsigned d, long e, unsigned long f,
		   short g, int h)
{
	long sum = a + b + c + e + g + h;
	printf("integers(a=%d, b=%u, c=%d, d=%u, e=%ld, f=%lu, g=%d, h=%d) = %ld\n", a, b, c, d, e,
	       f, g, h, sum);
	return sum;
}

KEPT float reals(float a, int n, double b, long double c, double d)
{
	printf("reals(a=%g, n=%d, b=%g, c=%Lg, d=%g) = %g\n", a, n, b, c, d, a * 2);
	return a * 2;
}

KEPT long double spilled(double a, double b, double c, double d, double e, double f, double g,
			 double h, double i, long double j)
{
	printf("spilled(a=%g, b=%g, c=%g, d=%g, e=%g, f=%g, g=%g, h=%g, i=%g, j=%Lg) = %Lg\n", a, b,
	       c, d, e, f, g, h, i, j, i + j);
	return i + j;
}

KEPT enum colour kinds(enum colour colour, enum colour stray, bool flag, char letter, void *pointer)
{
	printf("kinds(colour=%s, stray=%d, flag=%s, letter='%c', pointer=%p) = GREEN\n",
	       colour == RED ? "RED" : "other", stray, flag ? "true" : "false", letter, pointer);
	return GREEN;
}

KEPT const char *strings(const char *plain, const char *lengthy, const char *wild, const char *edge)
{
	printf("strings(plain=%p \"%s\", lengthy=%p \"%.64s\"..., wild=%p, edge=%p \"%s\") = %p "
	       "\"%s\"\n",
	       plain, plain, lengthy, lengthy, wild, edge, edge, plain + 1, plain + 1);
	return plain + 1;
}

KEPT struct mixed small(struct pair p, struct mixed m, struct floats f, struct bits b)
{
	printf("small(p={a=%d, b=%d}, m={x=%g, n=%ld}, f={x=%g, y=%g, z=%g}, b={low=%u, middle=%d, "
	       "top=%s}) = {x=%g, n=%d}\n",
	       p.a, p.b, m.x, m.n, f.x, f.y, f.z, b.low, b.middle, b.top ? "true" : "false", f.z,
	       p.b);
	return (struct mixed){f.z, p.b};
}

KEPT struct big large(int before, struct big b, struct tight t, int after)
{
	printf("large(before=%d, b={items={%ld, %ld, %ld}, inner={a=%d, b=%d}}, t={c='%c', n=%ld}, "
	       "after=%d) = {items={%d, 0, 0}, inner={a=%d, b=0}}\n",
	       before, b.items[0], b.items[1], b.items[2], b.inner.a, b.inner.b, t.c, t.n, after,
	       before, after);
	return (struct big){{before}, {after, 0}};
}

/* One register is left for `w`, so it goes on the stack, and `f` gets the register. */
KEPT struct wide crowded(int a, int b, int c, int d, int e, struct wide w, int f)
{
	printf("crowded(a=%d, b=%d, c=%d, d=%d, e=%d, w={first=%ld, second=%ld}, f=%d) = "
	       "{first=%ld, second=%d}\n",
	       a, b, c, d, e, w.first, w.second, f, w.second, f);
	return (struct wide){w.second, f};
}

KEPT void variadic(int count, ...)
{
	printf("variadic(count=%d, ...)\n", count);
}

KEPT int tail_callee(int n)
{
	printf("tail_callee(n=%d) = %d\n", n, n * 3);
	return n * 3;
}

KEPT int tail_caller(int n)
{
	printf("tail_caller(n=%d) = %d\n", n, (n + 1) * 3);
	return tail_callee(n + 1);
}

/* An optimizer drops two of its parameters, and its result. */
static __attribute__((noinline)) int reshaped(int unused, int constant, int varying)
{
	(void)unused;
	printf("reshaped(unused=77, constant=%d, varying=%d) = %d\n", constant, varying,
	       varying + 1);
	return varying + 1;
}

int main(int count, char **arguments)
{
	(void)arguments;
	char lengthy[100] = "";
	memset(lengthy, 'x', sizeof(lengthy) - 1);
	char *pages = mmap(NULL, 8192, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	munmap(pages + 4096, 4096);

	integers(-5, 65535, -70000, 4000000000U, -5000000000L, 18446744073709551615UL, -7, 8);
	reals(0.1F, 3, -2.5e100, 1.25L, 1 / 0.0);
	spilled(1, 2, 3, 4, 5, 6, 7, 8, 9.5, 100);
	kinds(RED, (enum colour)9, true, 'q', &count);
	strings("hello", lengthy, pages + 4096, memcpy(pages + 4092, "end", 4));
	small((struct pair){1, -2}, (struct mixed){0.5, 6}, (struct floats){1.5F, 2.5F, 3.5F},
	      (struct bits){5, -20, true});
	large(11, (struct big){{1, 2, 3}, {4, 5}}, (struct tight){'t', 99}, 12);
	crowded(1, 2, 3, 4, 5, (struct wide){6, 7}, 8);
	variadic(2, 3, 4);
	for (int i = 0; i < 3 * count; i++) {
		tail_caller(i);
		reshaped(77, 42, i * count);
	}
	return 0;
}
