#include "base/maps_line.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

/* Moves past the number, and past the separator, which must follow unless the text ends there. */
static bool take_number(char **text, int base, char separator, uint64_t *out)
{
	if (!isxdigit((unsigned char)**text))
		return false;
	*out = strtoull(*text, text, base);
	return !**text || *(*text)++ == separator;
}

/* START-END PERMISSIONS OFFSET MAJOR:MINOR INODE PATH */
bool maps_line_parse(char *text, struct maps_line *out)
{
	struct maps_line line;
	uint64_t device;
	text[strcspn(text, "\n")] = '\0';
	if (!take_number(&text, 16, '-', &line.start) || !take_number(&text, 16, ' ', &line.end) ||
	    line.start >= line.end || strlen(text) < sizeof("rwxp"))
		return false;
	line.permissions = text;
	text += sizeof("rwxp");
	if (!take_number(&text, 16, ' ', &line.offset) || !take_number(&text, 16, ':', &device) ||
	    !take_number(&text, 16, ' ', &device) || !take_number(&text, 10, ' ', &line.inode))
		return false;
	line.path = text += strspn(text, " ");
	size_t length = strlen(text);
	line.is_deleted = length > strlen(MAPS_DELETED) &&
			  strcmp(text + length - strlen(MAPS_DELETED), MAPS_DELETED) == 0;
	if (line.is_deleted)
		text[length - strlen(MAPS_DELETED)] = '\0';
	*out = line;
	return true;
}
