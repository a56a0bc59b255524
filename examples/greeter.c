/* The program that `make demo-vm` picks out of a running Linux guest. */
#include <stdio.h>
#include <string.h>

static unsigned checksum(const char *text)
{
	unsigned sum = 0;
	for (size_t i = 0; i < strlen(text); i++)
		sum = sum * 31 + (unsigned char)text[i];
	return sum;
}

static void greet(const char *name)
{
	printf("Hello, %s (%08x)\n", name, checksum(name));
}

int main(int argc, char **argv)
{
	for (int i = 1; i < argc; i++)
		greet(argv[i]);
	return 0;
}
