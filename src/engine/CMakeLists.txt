if(NOT HAS_NATIVE_ENGINE)
  add_library(bt_engine STATIC exec_plan.c installation.c point_table.c processor.c
    xsave_registers.c translator/observed.c)
  target_link_libraries(bt_engine PUBLIC bt_isa bt_base)
  return()
endif()

file(GLOB translator CONFIGURE_DEPENDS translator/*.c)
file(GLOB runtime CONFIGURE_DEPENDS runtime/*.c runtime/*.S state/*.c machine/*.[cS] points/*.c fuzz/*.c
  ${PROJECT_SOURCE_DIR}/src/agent/*.c ${PROJECT_SOURCE_DIR}/src/isa/syscall*.c)

# What the recorder and the tests share with the runtime, built as ordinary code.
add_library(bt_engine STATIC exec_plan.c installation.c point_table.c processor.c
  xsave_registers.c ${translator})
target_link_libraries(bt_engine PUBLIC bt_isa bt_base dep::zydis)

# The runtime lives inside the program, so it may touch neither libc, nor %fs, nor vector
# registers. Translated code reaches its tables by 32-bit addresses, and seccomp filters know it by
# address, so it is linked at a fixed place just below 2 GiB.
add_executable(backtrail-runtime exec_plan.c point_table.c xsave_registers.c
  ../isa/accesses.c ../isa/stack_pointer.c ${translator} ${runtime})
set_target_properties(backtrail-runtime PROPERTIES POSITION_INDEPENDENT_CODE OFF)
target_include_directories(backtrail-runtime PRIVATE ${zydis_INCLUDE})
target_compile_options(backtrail-runtime PRIVATE
  -O2 -ffreestanding -fno-pie -fno-stack-protector -fno-sanitize=all -fcf-protection=none
  -fno-strict-aliasing -mgeneral-regs-only -U_FORTIFY_SOURCE -DNDEBUG
  -Wno-missing-field-initializers)
target_link_libraries(backtrail-runtime PRIVATE gcc)
target_link_options(backtrail-runtime PRIVATE
  -static -nostdlib -no-pie -fno-sanitize=all -Wl,-Ttext-segment=0x7e000000
  -Wl,--section-start=.residue=0x7dfff000)
