require_library(ipt intel-pt.h ipt libipt-dev)

add_library(bt_pt_rig STATIC pt_model.c pt_oracle.c pt_rig.c)
target_include_directories(bt_pt_rig PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(bt_pt_rig PUBLIC bt_hardware dep::cmocka PRIVATE dep::ipt)
add_unit_test(pt_random SOURCES test_pt_random.c LIBRARIES bt_pt_rig)
add_unit_test(pt_cases SOURCES test_pt_cases.c LIBRARIES bt_pt_rig)
add_unit_test(pt_mutants SOURCES test_pt_mutants.c ../fuzz/pt_target.c ../fuzz/pe_target.c
  LIBRARIES bt_pt_rig)

# The benchmark builds its own copy. This one is for the warnings and the linter.
add_executable(pt_blocks ${PROJECT_SOURCE_DIR}/bench/pt_blocks.c)
target_link_libraries(pt_blocks PRIVATE dep::ipt)
