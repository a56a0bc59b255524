# The tests build these for other ISAs. These copies are for the warnings, and for qemu-x86_64.
foreach(name faults greeting regions tasks values)
  add_program(cross_${name} ${name}.c LINK -static)
endforeach()
add_program(cross_replaced replaced.c)
add_program(future_qemu future_qemu.c)
target_link_libraries(program_cross_regions PRIVATE m)
