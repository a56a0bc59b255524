#include "qemu/surroundings.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/array.h"

/* The list's layout. */
enum {
	OUTPUT,
	SYSROOT,
	VARIABLES,
};

static const char *const output_names[] = {
	[OUTPUT_FILE] = "file", [OUTPUT_TERMINAL] = "terminal", [OUTPUT_DEVICE] = "device"};

static size_t length_of(const char *const *list)
{
	size_t length = 0;
	while (list[length])
		length++;
	return length;
}

static enum output_kind kind_of(int descriptor)
{
	struct stat status;
	if (isatty(descriptor))
		return OUTPUT_TERMINAL;
	return fstat(descriptor, &status) == 0 && S_ISCHR(status.st_mode) ? OUTPUT_DEVICE
									  : OUTPUT_FILE;
}

static bool is_named(const char *variable, const char *name)
{
	size_t length = strlen(name);
	return strncmp(variable, name, length) == 0 && variable[length] == '=';
}

static bool is_shells_own(const char *variable)
{
	return is_named(variable, "_") || is_named(variable, "OLDPWD") ||
	       is_named(variable, "SHLVL");
}

const char **surroundings_describe(int output, const char *sysroot)
{
	size_t count = length_of((const char *const *)environ);
	size_t name_bytes = 0;
	for (size_t i = 0; i < count; i++)
		name_bytes += strcspn(environ[i], "=") + 1;
	const char **list = calloc(1, (VARIABLES + count + 1) * sizeof(*list) + name_bytes);
	if (!list)
		return NULL;
	list[OUTPUT] = output_names[kind_of(output)];
	list[SYSROOT] = sysroot;
	char *name = (char *)(list + VARIABLES + count + 1);
	for (size_t i = 0; i < count; i++) {
		size_t length = strcspn(environ[i], "=");
		memcpy(name, environ[i], length);
		list[VARIABLES + i] = is_shells_own(environ[i]) ? environ[i] : name;
		name += length + 1;
	}
	return list;
}

enum output_kind surroundings_output(const char *const *list)
{
	for (size_t kind = 0; *list && kind < ARRAY_LENGTH(output_names); kind++) {
		if (strcmp(list[OUTPUT], output_names[kind]) == 0)
			return (enum output_kind)kind;
	}
	return kind_of(STDOUT_FILENO);
}

const char *surroundings_sysroot(const char *const *list)
{
	return length_of(list) > SYSROOT && access(list[SYSROOT], X_OK) == 0 ? list[SYSROOT] : NULL;
}

static const char *with_value(const char *listed)
{
	if (is_shells_own(listed))
		return listed;
	char **variable = environ;
	while (*variable && !is_named(*variable, listed))
		variable++;
	return *variable;
}

const char **surroundings_environment(const char *const *list)
{
	bool is_known = length_of(list) >= VARIABLES;
	const char *const *listed = is_known ? list + VARIABLES : (const char *const *)environ;
	const char **environment = calloc(length_of(listed) + 1, sizeof(*environment));
	for (size_t count = 0; environment && *listed; listed++) {
		environment[count] = is_known ? with_value(*listed) : *listed;
		count += environment[count] != NULL;
	}
	return environment;
}

const char *surroundings_missing_variable(const char *const *list)
{
	for (size_t i = VARIABLES, length = length_of(list); i < length; i++) {
		if (!with_value(list[i]))
			return list[i];
	}
	return NULL;
}
