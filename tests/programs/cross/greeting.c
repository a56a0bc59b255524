/* The first output takes a path that depends on the kind of file. */
#include <stdio.h>

int main(int count, char **arguments)
{
	return printf("hello from %s\n", arguments[count - 1]) < 0;
}
