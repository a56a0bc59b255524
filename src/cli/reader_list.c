#include "cli/reader_list.h"

#include <dirent.h>
#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "cli/follow.h"
#include "cli/terminal.h"

static bool add_path(struct trail_list *list, const char *name, const char *inside)
{
	if (!ARRAY_RESERVE(list->paths, list->capacity, list->count + 1) ||
	    asprintf(&list->paths[list->count], "%s%s%s", name, *inside ? "/" : "", inside) < 0)
		return false;
	list->count++;
	return true;
}

static struct trail_error *add_name(struct trail_list *list, const char *name)
{
	AUTO_FREE struct dirent **entries = NULL;
	int count = scandir(name, &entries, NULL, versionsort);
	if (count < 0)
		return add_path(list, name, "") ? NULL : error_no_memory();
	size_t before = list->count;
	bool done = true;
	for (int i = 0; i < count; i++) {
		if (fnmatch("*.trail", entries[i]->d_name, FNM_PERIOD) == 0)
			done = done && add_path(list, name, entries[i]->d_name);
		free(entries[i]);
	}
	if (!done)
		return error_no_memory();
	return list->count > before ? NULL
				    : error_new(TRAIL_ERROR_ARGUMENT,
						"there is no *.trail in the folder %s", name);
}

struct trail_error *trail_list_add(struct trail_list *list, char *const *names)
{
	struct trail_error *error = NULL;
	for (; !error && names && *names; names++)
		error = add_name(list, *names);
	return error;
}

void trail_list_release(struct trail_list *list)
{
	for (size_t i = 0; i < list->count; i++)
		free(list->paths[i]);
	free(list->paths);
}

struct trail_error *reader_start(struct reader *reader, const struct arguments *arguments,
				 const char *path, bool follows)
{
	*reader = (struct reader){arguments, path, .json = argument_flag(arguments, "json"),
				  .follows = follows};
	struct trail_error *error = reader_check_request(arguments, NULL);
	if (!error && follows)
		follow_await_file(path);
	error = error ? error : reader_open(reader);
	error = error ? error : reader_require_flow(reader);
	if (error || follows)
		return error;
	reader_report_problems(reader);
	return reader_select(reader);
}

int print_trouble(struct trail_error *error)
{
	progress_stop();
	print_error(error);
	return EXIT_TROUBLE;
}
