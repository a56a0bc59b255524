/* What `extract` prints. */
#ifndef CLI_EXTRACT_VIEW_H
#define CLI_EXTRACT_VIEW_H

#include <stdio.h>

#include "extract/extraction.h"

void extraction_print(const struct extraction_request *request, const struct extraction *result);
void extraction_print_stats(const struct extraction *result);
void extraction_put_json(FILE *out, const struct extraction *result, bool with_stats);
struct trail_error *extraction_write_manifest(const char *folder, const char *trail_path,
					      const struct extraction *result);

#endif
