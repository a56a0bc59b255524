# A harness is linked where the program can't have had memory: for x86-64, the runtime's address.
# Its build id gives it a note segment, whose header the payload takes over.
add_custom_target(harnesses)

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
