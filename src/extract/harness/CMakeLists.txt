# A harness is linked where the program can't have had memory: for x86-64, the runtime's address.
# Its build id gives it a note segment, whose header the payload takes over.
add_custom_target(harnesses)

# These are built if Clang and the ISA's binutils and C headers are installed. QEMU puts a guest's
# programs below that address, and its mappings far above. access_trace.c knows it too.
find_program(HARNESS_CLANG clang)
set(cross_options -O2 -ffreestanding -fno-pie -fno-stack-protector -fno-strict-aliasing
  -fno-vectorize -fno-slp-vectorize -Wall -Wextra -Wconversion)
file(GLOB cross_headers *.h ${PROJECT_SOURCE_DIR}/src/qemu/rerun_layouts.h)

function(add_cross_harness isa triple source)
  find_program(HARNESS_LINKER_${isa} ${triple}-ld)
  find_file(HARNESS_HEADER_${isa} asm/unistd.h PATHS /usr/${triple}/include /usr/include/${triple}
    NO_DEFAULT_PATH NO_CMAKE_FIND_ROOT_PATH)
  if(NOT HARNESS_CLANG OR NOT HARNESS_LINKER_${isa} OR NOT HARNESS_HEADER_${isa})
    message(STATUS "No benchmarks for ${isa}: `scripts/install-packages cross` adds its tools")
    return()
  endif()
  set(harness ${PROJECT_BINARY_DIR}/backtrail-harness-${isa})
  add_custom_command(OUTPUT ${harness}
    COMMAND ${HARNESS_CLANG} --target=${triple} ${cross_options} ${ARGN} -I${PROJECT_SOURCE_DIR}/src
      harness.c frame.c ${source} -o ${harness} -static -nostdlib
      -Wl,--build-id,-Ttext-segment=0x7e000000
    DEPENDS harness.c frame.c ${source} ${cross_headers}
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR} VERBATIM)
  add_custom_target(harness-${isa} ALL DEPENDS ${harness})
  add_dependencies(harnesses harness-${isa})
  install(PROGRAMS ${harness} DESTINATION ${CMAKE_INSTALL_LIBEXECDIR}/backtrail)

  # Never built: it tells clang-tidy the ISA.
  add_library(harness-${isa}-linted OBJECT EXCLUDE_FROM_ALL frame.c ${source})
  target_compile_options(harness-${isa}-linted PRIVATE --target=${triple} -ffreestanding)
endfunction()

add_cross_harness(aarch64 aarch64-linux-gnu aarch64.c -mgeneral-regs-only)
add_cross_harness(riscv64 riscv64-linux-gnu riscv64.c -mno-relax -mcmodel=medany)
add_cross_harness(ppc64 powerpc64-linux-gnu ppc64.c -mabi=elfv2 -mno-altivec)
add_cross_harness(ppc64le powerpc64le-linux-gnu ppc64.c -mno-altivec)
add_cross_harness(s390x s390x-linux-gnu s390x.c)

if(NOT HAS_NATIVE_ENGINE)
  return()
endif()

set(harness backtrail-harness-x86-64)
add_executable(${harness} harness.c x86_64.c x86_64_counter.c)
set_target_properties(${harness} PROPERTIES POSITION_INDEPENDENT_CODE OFF)
target_compile_options(${harness} PRIVATE -O2 -ffreestanding -fno-pie -fno-stack-protector
  -fno-sanitize=all -fcf-protection=none -fno-strict-aliasing -U_FORTIFY_SOURCE)
target_link_options(${harness} PRIVATE
  -static -nostdlib -no-pie -fno-sanitize=all -Wl,--build-id,--strip-debug,-Ttext-segment=0x7e000000)
add_dependencies(harnesses ${harness})
install(TARGETS ${harness} DESTINATION ${CMAKE_INSTALL_LIBEXECDIR}/backtrail)
