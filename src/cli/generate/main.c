#include <stdlib.h>
#include <string.h>

#include "cli/command.h"
#include "cli/generate/generate.h"
#include "cli/terminal.h"

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*generate)(void);
	} formats[] = {
		{"man", generate_manual},
		{"bash", generate_bash},
		{"zsh", generate_zsh},
		{"fish", generate_fish},
	};
	for (size_t i = 0; argc == 2 && i < sizeof(formats) / sizeof(formats[0]); i++) {
		if (strcmp(argv[1], formats[i].name) == 0) {
			formats[i].generate();
			return terminal_finish(EXIT_SUCCESS);
		}
	}
	print_notice("usage: generate_docs man|bash|zsh|fish");
	return EXIT_USAGE;
}
