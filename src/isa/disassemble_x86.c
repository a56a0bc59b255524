#include <Zydis/Zydis.h>
#include <string.h>

#include "base/array.h"
#include "isa/disassemblers.h"

static void set_up_formatter(ZydisFormatter *formatter)
{
	static const struct {
		ZydisFormatterProperty name;
		ZyanUPointer value;
	} properties[] = {
		{ZYDIS_FORMATTER_PROP_FORCE_SIZE, ZYAN_TRUE},
		{ZYDIS_FORMATTER_PROP_HEX_UPPERCASE, ZYAN_FALSE},
		{ZYDIS_FORMATTER_PROP_ADDR_PADDING_ABSOLUTE, ZYDIS_PADDING_DISABLED},
		{ZYDIS_FORMATTER_PROP_DISP_PADDING, ZYDIS_PADDING_DISABLED},
		{ZYDIS_FORMATTER_PROP_IMM_PADDING, ZYDIS_PADDING_DISABLED},
	};
	ZydisFormatterInit(formatter, ZYDIS_FORMATTER_STYLE_INTEL);
	for (size_t i = 0; i < ARRAY_LENGTH(properties); i++)
		ZydisFormatterSetProperty(formatter, properties[i].name, properties[i].value);
}

/* Zydis writes jnbe where compilers and debuggers write ja. No spelling here is longer. */
static void respell_condition(char *text)
{
	static const char *const families[] = {"j", "set", "cmov"};
	static const char *const spellings[][2] = {
		{"z ", "e "},	{"nz ", "ne "}, {"nb ", "ae "},
		{"nbe ", "a "}, {"nl ", "ge "}, {"nle ", "g "},
	};
	for (size_t i = 0; i < ARRAY_LENGTH(families); i++) {
		if (strncmp(text, families[i], strlen(families[i])) != 0)
			continue;
		char *condition = text + strlen(families[i]);
		for (size_t k = 0; k < ARRAY_LENGTH(spellings); k++) {
			size_t length = strlen(spellings[k][0]);
			if (strncmp(condition, spellings[k][0], length) == 0) {
				char *rest = mempcpy(condition, spellings[k][1],
						     strlen(spellings[k][1]));
				memmove(rest, condition + length, strlen(condition + length) + 1);
				return;
			}
		}
	}
}

bool disassemble_x86(bool is_64, const uint8_t *bytes, size_t size, uint64_t address,
		     struct isa_instruction *out)
{
	ZydisDecoder decoder;
	ZydisDecoderInit(&decoder,
			 is_64 ? ZYDIS_MACHINE_MODE_LONG_64 : ZYDIS_MACHINE_MODE_LEGACY_32,
			 is_64 ? ZYDIS_STACK_WIDTH_64 : ZYDIS_STACK_WIDTH_32);
	ZydisDecodedInstruction instruction;
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
	if (ZYAN_FAILED(ZydisDecoderDecodeFull(&decoder, bytes, size, &instruction, operands)))
		return false;

	if (instruction.operand_count_visible && operands[0].type == ZYDIS_OPERAND_TYPE_IMMEDIATE &&
	    operands[0].imm.is_relative)
		ZydisCalcAbsoluteAddress(&instruction, &operands[0], address, &out->target);

	ZydisFormatter formatter;
	set_up_formatter(&formatter);
	if (ZYAN_FAILED(ZydisFormatterFormatInstruction(
		    &formatter, &instruction, operands, instruction.operand_count_visible,
		    out->text, sizeof(out->text), address, NULL)))
		return false;
	respell_condition(out->text);
	return true;
}
