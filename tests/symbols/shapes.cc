// Has templates, overloads, inlining, a cold part and an exception. With an argument, it crashes
// two inlined calls deep.
#include <cstdio>

namespace geometry
{

struct Degenerate {
	int side;
};

template <typename Number> struct Square {
	const volatile Number *side;

	__attribute__((always_inline)) Number length() const
	{
		return *side;
	}

	__attribute__((always_inline)) Number squared() const
	{
		return length() * 3;
	}

	__attribute__((noipa)) Number area() const
	{
		return squared() + 1;
	}
};

__attribute__((noipa)) int check(int side)
{
	if (side == 0)
		throw Degenerate{side};
	return side;
}

__attribute__((noipa)) double check(double side)
{
	return side + check(static_cast<int>(side));
}

} // namespace geometry

int main(int argc, char **)
{
	try {
		geometry::check(0.5);
	} catch (const geometry::Degenerate &) {
		std::puts("degenerate");
	}
	int side = geometry::check(2);
	geometry::Square<int> square{argc > 1 ? nullptr : &side};
	std::printf("%d\n", square.area());
	return 0;
}
