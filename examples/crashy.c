/* Smashes its own stack. The third request overwrites every return address above parse_name(), so
 * a debugger's backtrace shows only question marks. `make demo` records it. */
#include <stdio.h>

static const char *const requests[] = {
	"GET ada",
	"GET grace",
	"GET Adolph Blaine Charles David Earl Frederick Gerald Hubert Irvin John Kenneth Lloyd "
	"Martin Nero Oliver Paul Quincy Randolph Sherman Thomas Uncas Victor William Xerxes",
};

static const char *skip_verb(const char *request)
{
	while (*request++ != ' ') {
	}
	return request;
}

/* The bug: nothing says how much room `to` has. */
static void copy_text(char *to, const char *from)
{
	do
		*to++ = *from;
	while (*from++);
}

static int parse_name(const char *text)
{
	char name[16];
	copy_text(name, text);
	return name[0];
}

static int parse_request(const char *request)
{
	return parse_name(skip_verb(request));
}

static void serve(unsigned number)
{
	printf("request %u is filed under '%c'\n", number + 1, parse_request(requests[number]));
}

int main(void)
{
	setvbuf(stdout, NULL, _IOLBF, BUFSIZ);
	for (unsigned i = 0; i < sizeof requests / sizeof *requests; i++)
		serve(i);
	return 0;
}
