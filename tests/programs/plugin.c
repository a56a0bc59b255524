/* Built twice, into libraries of one layout whose code differs. */
__attribute__((noinline)) static int WORK(int value)
{
	return value * FACTOR;
}

int plugin_run(int value)
{
	return WORK(value) + 1;
}
