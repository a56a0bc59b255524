/* For linux_other_isas.c. */
#ifndef ISA_LINUX_NUMBERS_H
#define ISA_LINUX_NUMBERS_H

#define LINUX_COMMON_NUMBERS_START 424

extern const char linux_numbers_generic[]; /* AArch64 and RISC-V */
extern const char linux_numbers_arm[];
extern const char linux_numbers_ppc64[];
extern const char linux_numbers_s390x[];
extern const char linux_numbers_x86_32[];

#endif
