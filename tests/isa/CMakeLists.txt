add_unit_test(isa SOURCES test_isa.c LIBRARIES bt_isa)
add_unit_test(classify_x86_plain SOURCES test_classify_x86_plain.c LIBRARIES bt_isa)
add_unit_test(syscall_outputs SOURCES test_syscall_outputs.c kernel_oracle.c LIBRARIES bt_isa)
target_compile_options(test_syscall_outputs PRIVATE -Wno-missing-field-initializers)
add_unit_test(accesses SOURCES test_accesses.c access_cases.S LIBRARIES bt_isa)
target_link_options(test_accesses PRIVATE -no-pie)

# For tests/system/test_classify.py.
add_executable(print_classes print_classes.c)
set_target_properties(print_classes PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
target_link_libraries(print_classes PRIVATE bt_isa)
