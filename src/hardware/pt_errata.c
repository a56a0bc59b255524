#include "hardware/pt_errata.h"

#include <string.h>

#include "base/array.h"

/* Which models have which is as libipt 2.2 lists it. */
static const struct {
	uint16_t family;
	const char *models;
	unsigned errata;
} generations[] = {
	{6, "\x3d\x47\x4f\x56", PT_ERRATUM_BDM64},
	{6, "\x4e\x5e\x8e\x9e\xa5\xa6",
	 PT_ERRATUM_SKD007 | PT_ERRATUM_SKD022 | PT_ERRATUM_SKL014 | PT_ERRATUM_SKL168},
	{6, "\x55\x6a\x6c", PT_ERRATUM_SKD022 | PT_ERRATUM_SKL014 | PT_ERRATUM_SKZ84},
	{6, "\x8f\xad\xae\xcf", PT_ERRATUM_SKD022 | PT_ERRATUM_SKZ84},
	{6, "\x66\x7d\x7e\x8c\x8d\xa7\xa8", PT_ERRATUM_SKD022 | PT_ERRATUM_SKL014},
	{6, "\x97\x9a\xaa\xac\xb5\xb7\xba\xbd\xbf\xc5\xc6\xcc\xd5", PT_ERRATUM_SKD022},
	{6, "\x5c\x5f\x7a\x86\x96\x9c\xaf\xb6\xdd", PT_DEFERS_TIPS},
	{18, "\x01\x03", PT_ERRATUM_SKD022},
	{19, "\x01", PT_ERRATUM_SKD022 | PT_ERRATUM_SKZ84},
};

unsigned pt_errata_of(const struct pt_processor *processor)
{
	for (size_t i = 0; i < ARRAY_LENGTH(generations); i++)
		if (generations[i].family == processor->family && processor->model &&
		    strchr(generations[i].models, processor->model))
			return generations[i].errata;
	return 0;
}
