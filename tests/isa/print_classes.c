/* For each line "ISA ADDRESS BYTES" of its input, prints
 * "LENGTH ENDING CONDITIONAL CAN-FAULT TARGET TEXT". */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "isa/classify.h"
#include "isa/isa.h"

int main(void)
{
	for (char line[256]; fgets(line, sizeof(line), stdin);) {
		char *rest = line;
		const char *name = strsep(&rest, " ");
		enum trail_isa isa = TRAIL_ISA_S390X;
		while (isa && strcmp(isa_name(isa), name) != 0)
			isa--;
		uint64_t address = strtoull(rest, &rest, 16);
		uint8_t bytes[ISA_INSTRUCTION_BYTES_MAX];
		size_t size = 0;
		while (size < sizeof(bytes) && *rest == ' ')
			bytes[size++] = (uint8_t)strtoul(rest, &rest, 16);

		struct isa_class class = {0};
		struct isa_instruction instruction;
		isa_classify(isa, bytes, size, address, &class);
		isa_disassemble(isa, bytes, size, address, &instruction);
		printf("%d %d %d %d %" PRIx64 " %s\n", class.length, class.ending,
		       class.conditional, class.can_fault, class.target, instruction.text);
	}
	return 0;
}
