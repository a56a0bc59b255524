/* Where registers lie in `others`, for a rerun and so for a payload. Each is in
 * the target's byte order. Their `general` is numbered as by isa_register_name(). */
#ifndef QEMU_RERUN_LAYOUTS_H
#define QEMU_RERUN_LAYOUTS_H

enum aarch64_layout {
	AARCH64_Z_BYTES = 64, /* QEMU's default length. v0 is the start of z0. */
	AARCH64_P_BYTES = 8,
	AARCH64_Z_AT = 0,
	AARCH64_P_AT = 2048, /* then ffr */
	AARCH64_FPSR_AT = 2184,
	AARCH64_FPCR_AT = 2188,
	AARCH64_TPIDR_AT = 2192,
	AARCH64_VG_AT = 2200, /* words in a z register; 0 without SVE */
};

enum riscv_layout {
	RISCV_F_AT = 0,
	RISCV_FCSR_AT = 256,
};

enum ppc_layout {
	PPC_F_AT = 0,
	PPC_VS_LOW_AT = 256, /* the other halves of vs0 to vs31 */
	PPC_V_AT = 512,
	PPC_FPSCR_AT = 1024,
	PPC_VSCR_AT = 1028,
	PPC_VRSAVE_AT = 1032,
};

enum s390x_layout {
	S390X_F_AT = 0,
	S390X_V_LOW_AT = 128, /* the other halves of v0 to v15 */
	S390X_V16_AT = 256,
	S390X_ACCESS_AT = 512,
	S390X_FPC_AT = 576,
};

#endif
