# A toolchain file for Debian's cross compilers.
#   CROSS       the processor in the compiler's name: aarch64, powerpc64le or s390x
#   CROSS_ROOT  the folder of libraries that scripts/fetch-guests unpacked for it
set(CMAKE_TRY_COMPILE_PLATFORM_VARIABLES CROSS CROSS_ROOT)
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR ${CROSS})
set(CMAKE_C_COMPILER ${CROSS}-linux-gnu-gcc)
set(CMAKE_SYSROOT ${CROSS_ROOT})
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE ONLY)
set(CMAKE_EXE_LINKER_FLAGS_INIT
  -Wl,-rpath-link,${CROSS_ROOT}/lib/${CROSS}-linux-gnu:${CROSS_ROOT}/usr/lib/${CROSS}-linux-gnu)

string(REPLACE powerpc ppc emulated ${CROSS})
set(CMAKE_CROSSCOMPILING_EMULATOR qemu-${emulated} -L ${CROSS_ROOT})
