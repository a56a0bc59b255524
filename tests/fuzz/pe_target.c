#include <stdlib.h>

#include "hardware/binary_layout.h"
#include "pt_target.h"

bool fuzz_pe(const uint8_t *data, size_t size)
{
	struct bytes_in file = {data, size, false};
	if (!pe_recognise(file))
		return false;
	struct binary_layout layout = {0};
	struct trail_error *err = pe_read_layout(file, &layout);
	bool is_accepted = !err;
	trail_error_destroy(err);
	bytes_release(&layout.segments);
	AUTO_WRITER struct trail_writer *writer = NULL;
	if (writer_create(-1, "nowhere", &(struct writer_header){0}, &writer) ||
	    pe_write_exports(file, writer, 1))
		abort();
	return is_accepted;
}
