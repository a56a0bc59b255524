add_unit_test(bytecode SOURCES test_bytecode.c ../fuzz/bytecode_target.c ../fuzz/toy_machine.c
  LIBRARIES bt_agent bt_base)
add_unit_test(experiment SOURCES test_experiment.c ../fuzz/toy_machine.c LIBRARIES bt_agent bt_base)
add_unit_test(tracing SOURCES test_tracing.c ../fuzz/tracing_target.c ../fuzz/toy_machine.c
  LIBRARIES bt_gdb)
add_unit_test(saved_frames SOURCES test_saved_frames.c LIBRARIES bt_analysis bt_test_support)
target_compile_definitions(test_saved_frames PRIVATE
  SAMPLE="${PROJECT_SOURCE_DIR}/tests/data/version-1-frames.trail")
