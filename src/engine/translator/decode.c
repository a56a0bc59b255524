#include "engine/translator/decode.h"

#include <Zydis/Decoder.h>
#include <Zydis/Register.h>

#include "engine/translator/shapes.h"

static void decoder_prepare(ZydisDecoder *decoder, bool minimal)
{
	ZydisDecoderInit(decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	/* MPX is gone from processors, which take its encodings as no-ops. */
	ZydisDecoderEnableMode(decoder, ZYDIS_DECODER_MODE_MPX, false);
	ZydisDecoderEnableMode(decoder, ZYDIS_DECODER_MODE_MINIMAL, minimal);
}

static uint8_t general_register(ZydisRegister name)
{
	ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, name);
	if (whole < ZYDIS_REGISTER_RAX || whole > ZYDIS_REGISTER_R15)
		return NO_REG;
	return (uint8_t)(whole - ZYDIS_REGISTER_RAX);
}

static void note_memory(const ZydisDecodedOperand *operand, struct operands *out)
{
	uint8_t base = general_register(operand->mem.base);
	uint8_t index = general_register(operand->mem.index);
	out->used |= 1u << base | 1u << index;
	if (operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) {
		out->stores_to_stack = base == RSP && (!out->stores || out->stores_to_stack);
		out->stores = true;
	}
	if (operand->encoding != ZYDIS_OPERAND_ENCODING_MODRM_RM ||
	    operand->mem.type == ZYDIS_MEMOP_TYPE_VSIB)
		return;
	out->plain_address = true;
	out->base = base;
	out->index = index;
	out->scale = operand->mem.scale;
	out->displacement = (int32_t)operand->mem.disp.value;
}

void decode_operands(const struct insn *insn, struct operands *out)
{
	ZydisDecoder decoder;
	ZydisDecodedInstruction decoded;
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
	decoder_prepare(&decoder, false);
	*out = (struct operands){0};
	if (!ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, insn->bytes, insn->length, &decoded,
						 operands)))
		return;

	for (unsigned i = 0; i < decoded.operand_count; i++) {
		const ZydisDecodedOperand *operand = &operands[i];
		if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY)
			note_memory(operand, out);
		if (operand->type != ZYDIS_OPERAND_TYPE_REGISTER)
			continue;
		uint32_t bit = 1u << general_register(operand->reg.value);
		out->used |= bit;
		if (operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE)
			out->written |= bit;
	}
}

static enum insn_kind classify_group_five(const ZydisDecodedInstruction *decoded)
{
	switch (decoded->raw.modrm.reg) {
	case 2:
		return INSN_INDIRECT_CALL;
	case 4:
		return INSN_INDIRECT_JUMP;
	case 3:
	case 5:
		return INSN_UNSUPPORTED;
	default:
		return INSN_PLAIN;
	}
}

static enum insn_kind classify_one_byte(const ZydisDecodedInstruction *decoded)
{
	switch (decoded->opcode) {
	case 0x70 ... 0x7f:
		return INSN_BRANCH;
	case 0xe0 ... 0xe3:
		return INSN_COUNT_BRANCH;
	case 0xe8:
		return INSN_CALL;
	case 0xe9:
	case 0xeb:
		return INSN_JUMP;
	case 0xc2:
	case 0xc3:
		return INSN_RETURN;
	case 0xff:
		return classify_group_five(decoded);
	case 0x9d:
		return INSN_POP_FLAGS;
	case 0xc7:
		return decoded->mnemonic == ZYDIS_MNEMONIC_XBEGIN ? INSN_BEGIN_TRANSACTION
								  : INSN_PLAIN;
	case 0xcd:
		return (uint8_t)decoded->raw.imm[0].value.u == 0x80 ? INSN_SYSCALL_32 : INSN_PLAIN;
	case 0xcf:
		return decoded->raw.rex.W ? INSN_INTERRUPT_RETURN : INSN_UNSUPPORTED;
	case 0x8e: /* loading a selector into gs would lose our base */
		return decoded->raw.modrm.reg == 5 ? INSN_UNSUPPORTED : INSN_PLAIN;
	case 0xca:
	case 0xcb:
		return INSN_UNSUPPORTED;
	default:
		return INSN_PLAIN;
	}
}

static enum insn_kind classify(const ZydisDecodedInstruction *decoded)
{
	if (decoded->encoding != ZYDIS_INSTRUCTION_ENCODING_LEGACY)
		return INSN_PLAIN;
	if (decoded->opcode_map == ZYDIS_OPCODE_MAP_DEFAULT)
		return classify_one_byte(decoded);
	if (decoded->opcode_map != ZYDIS_OPCODE_MAP_0F)
		return INSN_PLAIN;

	switch (decoded->opcode) {
	case 0x80 ... 0x8f:
		return INSN_BRANCH;
	case 0x05:
		return INSN_SYSCALL;
	case 0xa2:
		return INSN_CPUID;
	case 0x34: /* sysenter */
	case 0xa9: /* pop gs */
	case 0xb5: /* lgs */
		return INSN_UNSUPPORTED;
	default:
		if (decoded->mnemonic == ZYDIS_MNEMONIC_RDGSBASE)
			return INSN_READ_GS_BASE;
		return decoded->mnemonic == ZYDIS_MNEMONIC_WRGSBASE ? INSN_WRITE_GS_BASE
								    : INSN_PLAIN;
	}
}

/* Finds the X and B bits, and returns whether any register field could name r11. */
static bool note_extension(const ZydisDecodedInstruction *decoded, struct insn *insn)
{
	const struct ZydisDecodedInstructionRaw_ *raw = &decoded->raw;
	insn->inverted_extension = true;
	switch (decoded->encoding) {
	case ZYDIS_INSTRUCTION_ENCODING_VEX:
		if (raw->vex.size == 3)
			insn->extension_at = (uint8_t)(raw->vex.offset + 1);
		return true;
	case ZYDIS_INSTRUCTION_ENCODING_EVEX:
		insn->extension_at = (uint8_t)(raw->evex.offset + 1);
		return true;
	case ZYDIS_INSTRUCTION_ENCODING_XOP:
		insn->extension_at = (uint8_t)(raw->xop.offset + 1);
		return true;
	default:
		break;
	}

	insn->inverted_extension = false;
	if (!(decoded->attributes & ZYDIS_ATTRIB_HAS_REX))
		return false;
	insn->extension_at = raw->rex.offset;
	unsigned base = decoded->opcode & 7;
	if (decoded->attributes & ZYDIS_ATTRIB_HAS_MODRM)
		base = decoded->attributes & ZYDIS_ATTRIB_HAS_SIB ? raw->sib.base : raw->modrm.rm;
	return (raw->rex.R && raw->modrm.reg == 3) || (raw->rex.X && raw->sib.index == 3) ||
	       (raw->rex.B && base == 3);
}

static void note_address(const ZydisDecodedInstruction *decoded, struct insn *insn)
{
	const struct ZydisDecodedInstructionRaw_ *raw = &decoded->raw;
	for (unsigned i = 0; i < raw->prefix_count; i++) {
		uint8_t prefix = raw->prefixes[i].value;
		if (prefix == 0x64 || prefix == 0x65) {
			insn->through_fs = prefix == 0x64;
			insn->through_gs = prefix == 0x65;
		}
		insn->short_address |= prefix == 0x67;
	}
	if (!(decoded->attributes & ZYDIS_ATTRIB_HAS_MODRM))
		return;
	insn->modrm_at = raw->modrm.offset;
	insn->rip_relative = raw->modrm.mod == 0 && raw->modrm.rm == 5 && raw->disp.size;
	insn->tail_at = (uint8_t)(raw->modrm.offset + 1 + raw->disp.size / 8 +
				  (decoded->attributes & ZYDIS_ATTRIB_HAS_SIB ? 1 : 0));
}

/* A gs prefix matters only where memory is read or written through it. */
static void check_gs_use(const ZydisDecodedInstruction *decoded, struct insn *insn)
{
	struct operands operands;
	decode_operands(insn, &operands);
	if (operands.plain_address && decoded->mnemonic != ZYDIS_MNEMONIC_LEA) {
		if (insn->short_address)
			insn->kind = INSN_UNSUPPORTED;
		return;
	}

	insn->through_gs = false;
	bool one_byte = decoded->opcode_map == ZYDIS_OPCODE_MAP_DEFAULT;
	bool implied_address =
		one_byte ? (insn->opcode >= 0xa0 && insn->opcode <= 0xad) || insn->opcode == 0xd7
			 : insn->opcode == 0xf7;
	bool vector_index =
		!one_byte && insn->modrm_at != INSN_NOWHERE && insn->bytes[insn->modrm_at] < 0xc0;
	if (implied_address || vector_index)
		insn->kind = INSN_UNSUPPORTED;
}

enum decode_status decode_insn_afresh(const uint8_t *bytes, size_t available, struct insn *out)
{
	static ZydisDecoder decoder;
	static bool prepared;
	if (!prepared) {
		decoder_prepare(&decoder, true);
		prepared = true;
	}

	ZydisDecodedInstruction decoded;
	ZyanStatus status =
		ZydisDecoderDecodeInstruction(&decoder, NULL, bytes, available, &decoded);
	if (!ZYAN_SUCCESS(status))
		return status == ZYDIS_STATUS_NO_MORE_DATA ? DECODE_NEEDS_MORE : DECODE_INVALID;

	*out = (struct insn){
		.bytes = bytes,
		.kind = (uint8_t)classify(&decoded),
		.length = decoded.length,
		.opcode = decoded.opcode,
		.modrm_at = INSN_NOWHERE,
		.extension_at = INSN_NOWHERE,
	};
	if (out->kind != INSN_PLAIN)
		out->immediate = (int32_t)decoded.raw.imm[0].value.s;
	note_address(&decoded, out);
	if (note_extension(&decoded, out)) {
		struct operands operands;
		decode_operands(out, &operands);
		out->uses_r11 = operands.used >> R11 & 1;
		out->writes_r11 = operands.written >> R11 & 1;
	}
	if (out->through_gs)
		check_gs_use(&decoded, out);
	return DECODE_OK;
}

enum decode_status decode_insn(const uint8_t *bytes, size_t available, struct insn *out)
{
	if (available < INSN_BYTES_MAX)
		return decode_insn_afresh(bytes, available, out);
	if (shapes_decode(bytes, out))
		return DECODE_OK;
	enum decode_status status = decode_insn_afresh(bytes, available, out);
	if (status == DECODE_OK)
		shapes_learn(out);
	return status;
}
