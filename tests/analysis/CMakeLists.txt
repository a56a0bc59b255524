add_library(stage_symbols MODULE stage.S)
set_target_properties(stage_symbols PROPERTIES PREFIX "" OUTPUT_NAME stage LINKER_LANGUAGE C)
target_link_options(stage_symbols PRIVATE
  -nostdlib -fno-sanitize=all LINKER:--build-id=0x57a6e00102030405 LINKER:-z,separate-code)

add_library(test_stage STATIC stage.c model.c)
target_compile_definitions(test_stage PRIVATE STAGE_PATH="$<TARGET_FILE:stage_symbols>")
target_link_libraries(test_stage PUBLIC bt_analysis bt_test_support dep::cmocka)
add_dependencies(test_stage stage_symbols)

add_unit_test(stack_rules SOURCES test_stack_rules.c LIBRARIES test_stage)
add_unit_test(stack_model SOURCES test_stack_model.c LIBRARIES test_stage)
add_unit_test(stack_index SOURCES test_stack_index.c LIBRARIES test_stage)
add_unit_test(stack_fold SOURCES test_stack_fold.c LIBRARIES test_stage)
add_unit_test(stack_pick SOURCES test_stack_pick.c LIBRARIES bt_analysis)
add_unit_test(distribution SOURCES test_distribution.c LIBRARIES bt_analysis)
add_unit_test(link_tally SOURCES test_link_tally.c LIBRARIES bt_analysis)

add_executable(print_stacks print_stacks.c)
target_link_libraries(print_stacks PRIVATE bt_analysis)
set_target_properties(print_stacks PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

# Beside the runtime, which replay needs.
add_executable(print_accesses print_accesses.c)
target_link_libraries(print_accesses PRIVATE bt_replay)
set_target_properties(print_accesses PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
add_unit_test(expression SOURCES test_expression.c ../fuzz/expression_target.c LIBRARIES bt_analysis)
add_unit_test(rules SOURCES test_rules.c ../fuzz/rules_target.c LIBRARIES bt_analysis)
