#include "rsp/framing.h"

#define CONTROL_C 3
#define RUN_COUNT_BIAS 29

enum {
	BETWEEN,
	IN_PAYLOAD,
	AT_RUN_COUNT,
	AT_FIRST_DIGIT,
	AT_SECOND_DIGIT,
};

static void begin_packet(struct rsp_decoder *decoder)
{
	rsp_buffer_clear(&decoder->payload);
	rsp_put(&decoder->payload, "");
	decoder->state = IN_PAYLOAD;
	decoder->sum = decoder->stated_sum = 0;
	decoder->is_garbled = decoder->is_oversized = false;
}

static void add_byte(struct rsp_decoder *decoder, char byte)
{
	if (decoder->payload.size == RSP_PACKET_MAX)
		decoder->is_oversized = true;
	else
		rsp_put_bytes(&decoder->payload, &byte, 1);
}

static void add_run(struct rsp_decoder *decoder, uint8_t count)
{
	const struct rsp_buffer *payload = &decoder->payload;
	decoder->is_garbled |= !payload->size || count <= RUN_COUNT_BIAS;
	for (int i = RUN_COUNT_BIAS; payload->size && i < count; i++)
		add_byte(decoder, payload->data[payload->size - 1]);
}

static enum rsp_item take_digit(struct rsp_decoder *decoder, char byte)
{
	int digit = rsp_digit(byte);
	decoder->is_garbled |= digit < 0;
	decoder->stated_sum = (uint8_t)(decoder->stated_sum << 4 | (digit & 0xf));
	if (decoder->state == AT_FIRST_DIGIT) {
		decoder->state = AT_SECOND_DIGIT;
		return RSP_NOTHING;
	}
	decoder->state = BETWEEN;
	if (decoder->is_garbled || decoder->stated_sum != decoder->sum)
		return RSP_GARBLED;
	return decoder->is_oversized || decoder->payload.failed ? RSP_OVERSIZED : RSP_PACKET;
}

static enum rsp_item take(struct rsp_decoder *decoder, char byte)
{
	/* It is escaped inside a packet, so it always begins one. */
	if (byte == '$') {
		begin_packet(decoder);
		return RSP_NOTHING;
	}
	if (decoder->state == BETWEEN)
		return byte == '+'	   ? RSP_ACK
		       : byte == '-'	   ? RSP_NAK
		       : byte == CONTROL_C ? RSP_INTERRUPT
					   : RSP_NOTHING;
	if (decoder->state >= AT_FIRST_DIGIT)
		return take_digit(decoder, byte);
	if (byte == '#') {
		decoder->is_garbled |= decoder->state == AT_RUN_COUNT;
		decoder->state = AT_FIRST_DIGIT;
		return RSP_NOTHING;
	}
	decoder->sum = (uint8_t)(decoder->sum + byte);
	if (decoder->state == AT_RUN_COUNT) {
		add_run(decoder, (uint8_t)byte);
		decoder->state = IN_PAYLOAD;
	} else if (byte == '*' && decoder->expands_runs) {
		decoder->state = AT_RUN_COUNT;
	} else {
		add_byte(decoder, byte);
	}
	return RSP_NOTHING;
}

size_t rsp_decode(struct rsp_decoder *decoder, const char *bytes, size_t size, enum rsp_item *out)
{
	size_t taken = 0;
	for (*out = RSP_NOTHING; *out == RSP_NOTHING && taken < size; taken++)
		*out = take(decoder, bytes[taken]);
	return taken;
}

void rsp_encode(struct rsp_buffer *out, const char *payload, size_t size)
{
	uint8_t sum = 0;
	for (size_t i = 0; i < size; i++)
		sum = (uint8_t)(sum + payload[i]);
	rsp_put(out, "$");
	rsp_put_bytes(out, payload, size);
	rsp_put(out, "#");
	rsp_put_hex(out, &sum, 1);
}
