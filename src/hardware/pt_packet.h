/* The packets of Intel PT, as volume 3 of Intel's Software Developer's Manual gives them. */
#ifndef HARDWARE_PT_PACKET_H
#define HARDWARE_PT_PACKET_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define PT_PSB "\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82"
#define PT_PSB_BYTES 16u
#define PT_PACKET_BYTES_MAX 16u
#define PT_TSC_BITS 56

/* The processor remembers this many calls for compressing returns. */
#define PT_RETURNS_MAX 64u

/* Taken and not-taken bits, the oldest highest, under a leading 1. */
#define PT_NO_BITS 1u

/* First bytes; for the packets with an address, their low five bits. */
enum pt_opcode {
	PT_OPCODE_PAD = 0x00,
	PT_OPCODE_TIP_PGD = 0x01,
	PT_OPCODE_EXTENDED = 0x02,
	PT_OPCODE_CYC = 0x03, /* its low two bits */
	PT_OPCODE_TIP = 0x0d,
	PT_OPCODE_TIP_PGE = 0x11,
	PT_OPCODE_TSC = 0x19,
	PT_OPCODE_FUP = 0x1d,
	PT_OPCODE_MTC = 0x59,
	PT_OPCODE_MODE = 0x99,
	PT_OPCODE_TRIG = 0xd9,
};

/* Second bytes. */
enum pt_extension {
	PT_EXTENSION_CBR = 0x03,
	PT_EXTENSION_PTW = 0x12, /* its low five bits */
	PT_EXTENSION_CFE = 0x13,
	PT_EXTENSION_PWRE = 0x22,
	PT_EXTENSION_PSBEND = 0x23,
	PT_EXTENSION_BEP = 0x33,
	PT_EXTENSION_PIP = 0x43,
	PT_EXTENSION_EVD = 0x53,
	PT_EXTENSION_EXSTOP = 0x62,
	PT_EXTENSION_BBP = 0x63,
	PT_EXTENSION_TMA = 0x73,
	PT_EXTENSION_PSB = 0x82,
	PT_EXTENSION_STOP = 0x83,
	PT_EXTENSION_PWRX = 0xa2,
	PT_EXTENSION_TNT = 0xa3,
	PT_EXTENSION_MWAIT = 0xc2,
	PT_EXTENSION_MNT = 0xc3,
	PT_EXTENSION_VMCS = 0xc8,
	PT_EXTENSION_OVF = 0xf3,
	PT_EXTENSION_WITH_FUP = 0x80, /* a bit of PTW, BEP and EXSTOP */
};

/* How much of an address is given: the top three bits of the first byte. */
enum pt_address_form {
	PT_ADDRESS_NONE,
	PT_ADDRESS_LOW_16,
	PT_ADDRESS_LOW_32,
	PT_ADDRESS_SIGNED_48,
	PT_ADDRESS_LOW_48,
	PT_ADDRESS_FULL = 6,
};

enum pt_mode_bits {
	PT_MODE_64 = 1,
	PT_MODE_32 = 2,
	PT_MODE_IN_TRANSACTION = 1,
	PT_MODE_ABORTED = 2,
};

enum pt_packet_type {
	PT_PACKET_BAD,
	PT_PACKET_INCOMPLETE,
	PT_PACKET_PAD, /* or any other that tells us nothing, such as MNT or BIP */
	PT_PACKET_TSC,
	PT_PACKET_TMA,
	PT_PACKET_MTC,
	PT_PACKET_CYC,
	PT_PACKET_CBR,
	PT_PACKET_PSB, /* too short if the packet before it was cut off, and swallowed its start */
	PT_PACKET_PSBEND,
	PT_PACKET_OVF,
	PT_PACKET_TNT,
	PT_PACKET_TIP,
	PT_PACKET_TIP_PGE,
	PT_PACKET_TIP_PGD,
	PT_PACKET_FUP,
	PT_PACKET_MODE_EXEC,
	PT_PACKET_MODE_TSX,
	PT_PACKET_PIP,
	PT_PACKET_VMCS,
	PT_PACKET_STOP,
	PT_PACKET_PTW,
	PT_PACKET_EXSTOP,
	PT_PACKET_MWAIT,
	PT_PACKET_PWRE,
	PT_PACKET_PWRX,
	PT_PACKET_BBP,
	PT_PACKET_BEP,
	PT_PACKET_CFE,
	PT_PACKET_EVD,
	PT_PACKET_TRIG,
};

struct pt_packet {
	uint64_t value; /* its payload; an address is whole */
	uint8_t type;
	uint8_t size;
	uint8_t detail;	  /* the form of an address, or the type of a CFE or an EVD */
	bool has_address; /* in itself, or in the FUP that follows */
};

/* What a packet's meaning takes from those before it. It starts zeroed, but for the errata. */
struct pt_parser {
	uint64_t last_address;
	uint8_t item_bytes; /* of a BIP, between a BBP and its end */
	unsigned errata;
};

/* `size` is at least 1. The parser is unchanged by a bad or incomplete packet. */
struct pt_packet pt_parse(struct pt_parser *parser, const uint8_t *bytes, size_t size);

/* The first PSB, or NULL. If `size` ends in a PSB, it may yet prove to start two bytes later. */
const uint8_t *pt_find_psb(const uint8_t *bytes, size_t size);

/* What the packets from a PSB to its PSBEND say. */
struct pt_header {
	size_t size;
	bool has_address;
	bool has_mode;
	bool has_tsc;
	uint64_t tsc;
};

/* False if they are cut short, or are not all of the kinds that belong there. */
bool pt_read_header(const uint8_t *psb, size_t size, unsigned errata, struct pt_header *out);

static inline unsigned pt_bit_count(uint64_t bits)
{
	return 63 - (unsigned)__builtin_clzll(bits);
}

/* Removes the oldest `count`, and gives them in the same form. */
static inline uint64_t pt_take_bits(uint64_t *bits, unsigned count)
{
	unsigned left = pt_bit_count(*bits) - count;
	uint64_t taken = *bits >> left;
	*bits = (*bits & ((UINT64_C(1) << left) - 1)) | UINT64_C(1) << left;
	return taken;
}

static inline bool pt_take_bit(uint64_t *bits)
{
	return pt_take_bits(bits, 1) & 1;
}

static inline unsigned pt_address_bytes(unsigned form)
{
	return 0x08066420u >> 4 * form & 0xf;
}

/* `payload` may have more bytes above the address's. The form has at least one. */
static inline uint64_t pt_expand_address(unsigned form, uint64_t payload, uint64_t last)
{
	uint64_t given = UINT64_MAX >> (64 - 8 * pt_address_bytes(form));
	if (form == PT_ADDRESS_SIGNED_48)
		last = -(payload >> 47 & 1);
	return (last & ~given) | (payload & given);
}

#endif
