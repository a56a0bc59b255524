// As calls.c, for what C++ passes in its own way.
#include <cstdio>

#define KEPT __attribute__((noinline, used))

struct Empty {
};

struct Owner {
	long id;
	~Owner()
	{
		asm volatile("" ::: "memory");
	}
};

struct Holder {
	Owner owner;
};

struct Plain {
	int n;
	explicit Plain(int value) : n(value)
	{
	}
	Plain(const Plain &) = default;
	KEPT int add(const int &more) const
	{
		printf("Plain::add(int const&) const (this=%p, more=%p) = %d\n", (const void *)this,
		       (const void *)&more, n + more);
		return n + more;
	}
};

KEPT Owner owned(Holder h, Plain p, int last)
{
	printf("owned(Holder, Plain, int) (h={owner={id=%ld}}, p={n=%d}, last=%d) = {id=%d}\n",
	       h.owner.id, p.n, last, last);
	return Owner{last};
}

KEPT int after_empty(Empty, int n)
{
	printf("after_empty(Empty, int) ({}, n=%d) = %d\n", n, n);
	return n;
}

int main(int count, char **)
{
	Plain plain(4);
	plain.add(count);
	owned(Holder{{31}}, plain, 9);
	return after_empty(Empty{}, count) - count;
}
