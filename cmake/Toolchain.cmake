# Checks what the code needs from the platform and the compiler, and sets up the sanitizers.
include(CheckCSourceCompiles)

if(NOT CMAKE_SYSTEM_NAME STREQUAL Linux OR NOT CMAKE_SIZEOF_VOID_P EQUAL 8)
  message(FATAL_ERROR "Backtrail builds only for 64-bit Linux, not for "
    "${CMAKE_SYSTEM_NAME} on ${CMAKE_SYSTEM_PROCESSOR}. Build it on such a machine.")
endif()

# Native recording, replay and `afl` need it. The C code tests __x86_64__.
string(COMPARE EQUAL ${CMAKE_SYSTEM_PROCESSOR} x86_64 HAS_NATIVE_ENGINE)

# The code is written for x86-64, where plain char is signed and a * b + c rounds twice.
if(NOT HAS_NATIVE_ENGINE)
  add_compile_options(-fsigned-char -ffp-contract=off)
endif()

# Stops with REMEDY unless SOURCE compiles and links, with the flags that follow it.
function(require_feature name remedy source)
  list(JOIN ARGN " " CMAKE_REQUIRED_FLAGS)
  check_c_source_compiles("${source}" ${name})
  if(NOT ${name})
    # Forget the answer, so that the check runs again after the remedy.
    unset(${name} CACHE)
    message(FATAL_ERROR "${CMAKE_C_COMPILER} ${remedy}")
  endif()
endfunction()

require_feature(HAVE_GNU_C11
  "lacks GNU C11 (atomics, cleanup, __auto_type, __int128). Install GCC 12 or later: apt install gcc"
  "#include <stdatomic.h>
  static void done(int *value) { (void)value; }
  int main(void) {
    __attribute__((cleanup(done))) int zero = ({ __auto_type wide = (__int128)0; (int)wide; });
    _Atomic long counter = zero;
    return (int)atomic_fetch_add(&counter, 1);
  }")

require_feature(HAVE_LINUX_HEADERS
  "finds no headers of Linux 5.3 or later. Install them: apt install libc6-dev linux-libc-dev"
  "#include <sys/syscall.h>
  int main(void) { return SYS_clone3 + SYS_memfd_create; }")

if(HAS_NATIVE_ENGINE)
  require_feature(HAVE_FREESTANDING_LINK
    "can't link a static program that uses xsave and no libc. Install GCC and GNU ld: apt install gcc binutils"
    "void _start(void) { __asm__ volatile(\"xsave64 (%rax)\"); }"
    -ffreestanding -fno-stack-protector -nostdlib -static)
endif()

# A target opts out with -fno-sanitize=all, as a compile option and as a link option.
if(BACKTRAIL_SANITIZE)
  set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)
  require_feature(HAVE_SANITIZERS
    "has no sanitizer runtimes. Install them: apt install libasan8 libubsan1 (Clang: libclang-rt-dev)"
    "int main(void) { return 0; }" ${sanitizers})
  add_compile_options(${sanitizers} -fno-omit-frame-pointer)
  # Instrumented code compiles twice as fast this way, and reports keep their lines.
  set(CMAKE_C_FLAGS_RELWITHDEBINFO "-O1 -g1")
  add_link_options(${sanitizers})
endif()
