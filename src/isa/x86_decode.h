/* One x86-64 instruction, with all its operands. */
#ifndef ISA_X86_DECODE_H
#define ISA_X86_DECODE_H

#include <Zydis/Zydis.h>
#include <stdbool.h>

static inline bool x86_decode(const uint8_t *bytes, size_t size,
			      ZydisDecodedInstruction *instruction,
			      ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT])
{
	ZydisDecoder decoder;
	ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	/* Linux never enables MPX, so its instructions are nops. */
	ZydisDecoderEnableMode(&decoder, ZYDIS_DECODER_MODE_MPX, ZYAN_FALSE);
	return ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, bytes, size, instruction, operands));
}

#endif
