add_unit_test(isa SOURCES test_isa.c LIBRARIES bt_isa)
add_unit_test(syscall_outputs SOURCES test_syscall_outputs.c kernel_oracle.c LIBRARIES bt_isa)
target_compile_options(test_syscall_outputs PRIVATE -Wno-missing-field-initializers)
