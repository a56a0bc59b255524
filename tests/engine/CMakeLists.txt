add_unit_test(shapes SOURCES test_shapes.c LIBRARIES bt_engine)

add_unit_test(exec_plan SOURCES test_exec_plan.c ../fuzz/exec_plan_target.c
  LIBRARIES bt_engine bt_trail)
target_compile_definitions(test_exec_plan PRIVATE
  PRINT_ARGUMENTS="$<TARGET_FILE:program_print_arguments>")
add_dependencies(test_exec_plan program_print_arguments)
