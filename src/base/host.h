/* What depends on the machine that Backtrail itself runs on. It is freestanding. */
#ifndef BASE_HOST_H
#define BASE_HOST_H

#define HOST_IS_BIG_ENDIAN (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__)

#ifdef __x86_64__
#define HOST_HAS_ENGINE 1
#else
#define HOST_HAS_ENGINE 0
#endif

/* An enum trail_isa. */
#if defined(__x86_64__)
#define HOST_ISA TRAIL_ISA_X86_64
#elif defined(__aarch64__)
#define HOST_ISA TRAIL_ISA_AARCH64
#elif defined(__riscv)
#define HOST_ISA TRAIL_ISA_RISCV64
#elif defined(__powerpc64__)
#define HOST_ISA (HOST_IS_BIG_ENDIAN ? TRAIL_ISA_PPC64 : TRAIL_ISA_PPC64LE)
#elif defined(__s390x__)
#define HOST_ISA TRAIL_ISA_S390X
#else
#define HOST_ISA TRAIL_ISA_UNKNOWN
#endif

/* For each turn of a loop that waits for another core. */
static inline void host_pause(void)
{
#if defined(__x86_64__)
	__builtin_ia32_pause();
#elif defined(__aarch64__)
	__asm__ volatile("yield");
#endif
}

#endif
