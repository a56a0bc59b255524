#include "hardware/pt_packet.h"

#include <string.h>

#include "hardware/pt_errata.h"
#include "trail/bytes.h"

#define CYC_BYTES_MAX 10u
#define HEADER_BYTES_MAX 1024u
#define PSB_REMNANT_BYTES_MIN 6u
#define MNT_THIRD_BYTE 0x88
#define TMA_RESERVED UINT64_C(0xfe00ff0000)

static const struct pt_packet bad = {.type = PT_PACKET_BAD};
static const struct pt_packet incomplete = {.type = PT_PACKET_INCOMPLETE};

/* A packet whose payload is all that follows its first `head` bytes. */
static struct pt_packet fixed(enum pt_packet_type type, const uint8_t *bytes, size_t size,
			      unsigned head, unsigned payload)
{
	if (size < head + payload)
		return incomplete;
	return (struct pt_packet){.value = load_le(bytes + head, payload),
				  .type = (uint8_t)type,
				  .size = (uint8_t)(head + payload)};
}

static struct pt_packet with_fup(struct pt_packet packet, uint8_t flags)
{
	packet.has_address = flags & PT_EXTENSION_WITH_FUP;
	return packet;
}

static struct pt_packet parse_address(enum pt_packet_type type, struct pt_parser *parser,
				      const uint8_t *bytes, size_t size)
{
	unsigned form = bytes[0] >> 5;
	if (form != PT_ADDRESS_NONE && !pt_address_bytes(form))
		return bad;
	struct pt_packet packet = fixed(type, bytes, size, 1, pt_address_bytes(form));
	packet.has_address = packet.size > 1;
	packet.detail = (uint8_t)form;
	if (packet.has_address)
		parser->last_address = packet.value =
			pt_expand_address(form, packet.value, parser->last_address);
	return packet;
}

static struct pt_packet parse_cyc(const struct pt_parser *parser, const uint8_t *bytes, size_t size)
{
	struct pt_packet packet = {.value = bytes[0] >> 3, .type = PT_PACKET_CYC, .size = 1};
	bool goes_on = bytes[0] & 4;
	if (goes_on && (parser->errata & PT_ERRATUM_SKD007) && size > 1 &&
	    bytes[1] == PT_OPCODE_EXTENDED) {
		if (size == 2)
			return incomplete;
		if (bytes[2] == PT_EXTENSION_OVF)
			return (struct pt_packet){.type = PT_PACKET_PAD, .size = 1};
	}
	for (unsigned shift = 5; goes_on; shift += 7) {
		if (packet.size == CYC_BYTES_MAX)
			return bad;
		if (packet.size == size)
			return incomplete;
		packet.value |= (uint64_t)(bytes[packet.size] >> 1) << shift;
		goes_on = bytes[packet.size++] & 1;
	}
	return packet;
}

static struct pt_packet parse_mode(const uint8_t *bytes, size_t size)
{
	if (size < 2)
		return incomplete;
	unsigned leaf = bytes[1] >> 5;
	if (leaf > 1)
		return bad;
	return (struct pt_packet){.value = bytes[1] & 3,
				  .type = leaf ? PT_PACKET_MODE_TSX : PT_PACKET_MODE_EXEC,
				  .size = 2};
}

static struct pt_packet parse_trig(const uint8_t *bytes, size_t size)
{
	if (size < 2)
		return incomplete;
	bool has_count = bytes[1] & 0x40;
	return with_fup(fixed(PT_PACKET_TRIG, bytes, size, 2, has_count ? 3 : 1), bytes[1]);
}

static struct pt_packet parse_tma(const struct pt_parser *parser, const uint8_t *bytes, size_t size)
{
	struct pt_packet packet = fixed(PT_PACKET_TMA, bytes, size, 2, 5);
	if (!(packet.value & TMA_RESERVED))
		return packet;
	return parser->errata & PT_ERRATUM_SKZ84 ? fixed(PT_PACKET_PAD, bytes, size, 2, 6) : bad;
}

static struct pt_packet parse_typed(enum pt_packet_type type, const uint8_t *bytes, size_t size,
				    unsigned payload)
{
	struct pt_packet packet = fixed(type, bytes, size, 3, payload);
	if (packet.type != type)
		return packet;
	packet.detail = bytes[2] & (type == PT_PACKET_CFE ? 0x1f : 0x3f);
	return type == PT_PACKET_CFE ? with_fup(packet, bytes[2]) : packet;
}

static struct pt_packet parse_psb(const uint8_t *bytes, size_t size)
{
	if (size < PT_PSB_BYTES)
		return incomplete;
	unsigned length = 0;
	while (length < PT_PSB_BYTES && memcmp(bytes + length, PT_PSB, 2) == 0)
		length += 2;
	return length < PSB_REMNANT_BYTES_MIN ? bad : fixed(PT_PACKET_PSB, bytes, size, length, 0);
}

static struct pt_packet parse_irregular(const struct pt_parser *parser, const uint8_t *bytes,
					size_t size)
{
	switch (bytes[1]) {
	case PT_EXTENSION_PSB:
		return parse_psb(bytes, size);
	case PT_EXTENSION_TNT: {
		struct pt_packet packet = fixed(PT_PACKET_TNT, bytes, size, 2, 6);
		return packet.size && !packet.value ? bad : packet;
	}
	case PT_EXTENSION_TMA:
		return parse_tma(parser, bytes, size);
	case PT_EXTENSION_MNT:
		return size > 2 && bytes[2] != MNT_THIRD_BYTE
			       ? bad
			       : fixed(PT_PACKET_PAD, bytes, size, 3, 8);
	case PT_EXTENSION_CFE:
		return parse_typed(PT_PACKET_CFE, bytes, size, 1);
	case PT_EXTENSION_EVD:
		return parse_typed(PT_PACKET_EVD, bytes, size, 8);
	default:
		return bad;
	}
}

static struct pt_packet parse_extended(const struct pt_parser *parser, const uint8_t *bytes,
				       size_t size)
{
	enum {
		FUP = PT_EXTENSION_WITH_FUP,
		WIDE = 0x20
	};
	static const struct {
		uint8_t type, payload;
		bool has_fup;
	} regular[256] = {
		[PT_EXTENSION_CBR] = {PT_PACKET_CBR, 2, false},
		[PT_EXTENSION_PSBEND] = {PT_PACKET_PSBEND, 0, false},
		[PT_EXTENSION_OVF] = {PT_PACKET_OVF, 0, false},
		[PT_EXTENSION_STOP] = {PT_PACKET_STOP, 0, false},
		[PT_EXTENSION_PIP] = {PT_PACKET_PIP, 6, false},
		[PT_EXTENSION_VMCS] = {PT_PACKET_VMCS, 5, false},
		[PT_EXTENSION_MWAIT] = {PT_PACKET_MWAIT, 8, false},
		[PT_EXTENSION_PWRE] = {PT_PACKET_PWRE, 2, false},
		[PT_EXTENSION_PWRX] = {PT_PACKET_PWRX, 5, false},
		[PT_EXTENSION_BBP] = {PT_PACKET_BBP, 1, false},
		[PT_EXTENSION_BEP] = {PT_PACKET_BEP, 0, false},
		[PT_EXTENSION_BEP | FUP] = {PT_PACKET_BEP, 0, true},
		[PT_EXTENSION_EXSTOP] = {PT_PACKET_EXSTOP, 0, false},
		[PT_EXTENSION_EXSTOP | FUP] = {PT_PACKET_EXSTOP, 0, true},
		[PT_EXTENSION_PTW] = {PT_PACKET_PTW, 4, false},
		[PT_EXTENSION_PTW | FUP] = {PT_PACKET_PTW, 4, true},
		[PT_EXTENSION_PTW | WIDE] = {PT_PACKET_PTW, 8, false},
		[PT_EXTENSION_PTW | WIDE | FUP] = {PT_PACKET_PTW, 8, true},
	};
	if (size < 2)
		return incomplete;
	if (!regular[bytes[1]].type)
		return parse_irregular(parser, bytes, size);
	struct pt_packet packet =
		fixed(regular[bytes[1]].type, bytes, size, 2, regular[bytes[1]].payload);
	packet.has_address = regular[bytes[1]].has_fup;
	return packet;
}

static struct pt_packet parse_any(struct pt_parser *parser, const uint8_t *bytes, size_t size)
{
	uint8_t first = bytes[0];
	if (first == PT_OPCODE_PAD)
		return fixed(PT_PACKET_PAD, bytes, size, 1, 0);
	if (first == PT_OPCODE_EXTENDED)
		return parse_extended(parser, bytes, size);
	if (parser->item_bytes && (first & 7) == 4)
		return fixed(PT_PACKET_PAD, bytes, size, 1, parser->item_bytes);
	if (!(first & 1))
		return (struct pt_packet){.value = first >> 1, .type = PT_PACKET_TNT, .size = 1};
	if ((first & 3) == PT_OPCODE_CYC)
		return parse_cyc(parser, bytes, size);

	switch (first & 0x1f) {
	case PT_OPCODE_TIP:
		return parse_address(PT_PACKET_TIP, parser, bytes, size);
	case PT_OPCODE_TIP_PGE:
		return parse_address(PT_PACKET_TIP_PGE, parser, bytes, size);
	case PT_OPCODE_TIP_PGD:
		return parse_address(PT_PACKET_TIP_PGD, parser, bytes, size);
	case PT_OPCODE_FUP:
		return parse_address(PT_PACKET_FUP, parser, bytes, size);
	default:
		break;
	}
	if (first == PT_OPCODE_TSC)
		return fixed(PT_PACKET_TSC, bytes, size, 1, PT_TSC_BITS / 8);
	if (first == PT_OPCODE_MTC)
		return fixed(PT_PACKET_MTC, bytes, size, 1, 1);
	if (first == PT_OPCODE_MODE)
		return parse_mode(bytes, size);
	return first == PT_OPCODE_TRIG ? parse_trig(bytes, size) : bad;
}

struct pt_packet pt_parse(struct pt_parser *parser, const uint8_t *bytes, size_t size)
{
	struct pt_packet packet = parse_any(parser, bytes, size);
	if (packet.type == PT_PACKET_BBP)
		parser->item_bytes = packet.value & 0x80 ? 4 : 8;
	else if (packet.type == PT_PACKET_BEP ||
		 (packet.type >= PT_PACKET_PSB && packet.type <= PT_PACKET_TIP_PGD))
		parser->item_bytes = 0;
	if (packet.type == PT_PACKET_PSB)
		parser->last_address = 0;
	return packet;
}

/* The payload before a PSB may end in the PSB's pattern, but nothing after one starts with it. */
const uint8_t *pt_find_psb(const uint8_t *bytes, size_t size)
{
	const uint8_t *psb = size ? memmem(bytes, size, PT_PSB, PT_PSB_BYTES) : NULL;
	while (psb && (size_t)(bytes + size - psb) >= PT_PSB_BYTES + 2 &&
	       memcmp(psb + PT_PSB_BYTES, PT_PSB, 2) == 0)
		psb += 2;
	return psb;
}

bool pt_read_header(const uint8_t *psb, size_t size, unsigned errata, struct pt_header *out)
{
	struct pt_parser parser = {.errata = errata};
	struct pt_header header = {.size = PT_PSB_BYTES};
	while (header.size < size && header.size < HEADER_BYTES_MAX) {
		struct pt_packet packet = pt_parse(&parser, psb + header.size, size - header.size);
		header.size += packet.size;
		switch (packet.type) {
		case PT_PACKET_PSBEND:
			*out = header;
			return true;
		case PT_PACKET_FUP:
			header.has_address = packet.has_address;
			break;
		case PT_PACKET_MODE_EXEC:
			header.has_mode = true;
			break;
		case PT_PACKET_TSC:
			header.has_tsc = true;
			header.tsc = packet.value;
			break;
		case PT_PACKET_PAD:
		case PT_PACKET_TMA ... PT_PACKET_CBR:
		case PT_PACKET_MODE_TSX ... PT_PACKET_VMCS:
			break;
		default:
			return false;
		}
	}
	return false;
}
