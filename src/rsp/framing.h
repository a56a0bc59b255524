/* The frames around packets, with no input or output of its own. */
#ifndef RSP_FRAMING_H
#define RSP_FRAMING_H

#include "rsp/payload.h"

/* The longest payload that is taken, and what a server gives as its PacketSize. */
#define RSP_PACKET_MAX 0x20000u

enum rsp_item {
	RSP_NOTHING, /* yet */
	RSP_PACKET,
	RSP_INTERRUPT, /* Ctrl-C */
	RSP_ACK,
	RSP_NAK,
	RSP_GARBLED,   /* a packet with a wrong checksum or a bad run */
	RSP_OVERSIZED, /* a packet of over RSP_PACKET_MAX bytes; it was dropped */
	RSP_CLOSED,    /* only from a connection */
};

/* Zero it before first use, and release `payload` at the end. */
struct rsp_decoder {
	struct rsp_buffer payload; /* after RSP_PACKET; still escaped */
	bool expands_runs;	   /* set it in a client: only replies are run-length encoded */
	uint8_t state;
	uint8_t sum;
	uint8_t stated_sum;
	bool is_garbled;
	bool is_oversized;
};

/* Takes bytes until an item is whole or they run out. Returns how many it took. */
size_t rsp_decode(struct rsp_decoder *decoder, const char *bytes, size_t size, enum rsp_item *out);

/* Adds the framed payload to `out`. */
void rsp_encode(struct rsp_buffer *out, const char *payload, size_t size);

#endif
