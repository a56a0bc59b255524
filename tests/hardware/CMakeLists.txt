require_library(ipt intel-pt.h ipt libipt-dev)

add_library(bt_pt_rig STATIC pt_model.c pt_oracle.c pt_rig.c)
target_include_directories(bt_pt_rig PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(bt_pt_rig PUBLIC bt_hardware dep::cmocka PRIVATE dep::ipt)
add_unit_test(pt_random SOURCES test_pt_random.c LIBRARIES bt_pt_rig)
add_unit_test(pt_cases SOURCES test_pt_cases.c LIBRARIES bt_pt_rig)
add_unit_test(pt_mutants SOURCES test_pt_mutants.c ../fuzz/pt_target.c ../fuzz/pe_target.c
  LIBRARIES bt_pt_rig)

# The benchmark builds its own copies. These are for the warnings and the linter.
add_executable(pt_blocks ${PROJECT_SOURCE_DIR}/bench/pt_blocks.c)
target_link_libraries(pt_blocks PRIVATE dep::ipt)
add_executable(coresight_alone ${PROJECT_SOURCE_DIR}/bench/coresight_alone.c)
target_link_libraries(coresight_alone PRIVATE dep::opencsd)

set(seeds ${CMAKE_CURRENT_BINARY_DIR}/seeds)
set(seed_maker ${PROJECT_SOURCE_DIR}/tests/system/perf_data.py)
find_program(PYTHON python3 HINTS /usr/bin)
add_custom_command(OUTPUT ${seeds}/samples.data COMMAND ${PYTHON} -B ${seed_maker} ${seeds}
  DEPENDS ${seed_maker})
add_unit_test(perf_mutants SOURCES test_perf_mutants.c ../fuzz/perf_data_target.c
  ${seeds}/samples.data LIBRARIES bt_hardware)
target_compile_definitions(test_perf_mutants PRIVATE SEED_DIR="${seeds}")
# AddressSanitizer fails on the exceptions of a C++ library that is loaded late.
target_link_libraries(test_perf_mutants PRIVATE -Wl,--no-as-needed dep::opencsd)

add_executable(simulated_kernel simulated_kernel.c)
target_link_libraries(simulated_kernel PRIVATE bt_hardware)
set_target_properties(simulated_kernel PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
