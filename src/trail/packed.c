#include "trail/packed.h"

void packed_put(struct bytes_out *packed, const struct sealed_chunk *sealed)
{
	chunk_put_entry(packed, &sealed->chunk);
	put_varint(packed, sealed->checksum);
	put_varint(packed, sealed->landmarks.size);
	put_bytes(packed, sealed->landmarks.data, sealed->landmarks.size);
	put_bytes(packed, sealed->payload, sealed->chunk.size);
}

bool packed_next(struct bytes_in *packed, struct sealed_chunk *out)
{
	if (packed->left == 0)
		return false;
	*out = (struct sealed_chunk){0};
	chunk_get_entry(packed, &out->chunk);
	out->checksum = get_varint(packed);
	out->landmarks.size = get_varint(packed);
	out->landmarks.data = (uint8_t *)get_bytes(packed, out->landmarks.size);
	out->payload = get_bytes(packed, out->chunk.size);
	return !packed->failed;
}
