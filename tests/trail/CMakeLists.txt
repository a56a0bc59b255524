add_library(bt_trail_model STATIC model.c files.c)
target_link_libraries(bt_trail_model PUBLIC bt_test_support dep::cmocka)

foreach(name walk threads damage compatibility writer flow scale version_1 version_1_extras)
  add_unit_test(trail_${name} SOURCES test_${name}.c LIBRARIES bt_trail_model)
endforeach()
foreach(name version_1 version_1_extras)
  target_compile_definitions(test_trail_${name} PRIVATE DATA_DIR="${PROJECT_SOURCE_DIR}/tests/data")
endforeach()

add_test(NAME trail_exports COMMAND sh ${CMAKE_CURRENT_SOURCE_DIR}/exports.sh
  $<TARGET_FILE:backtrail_shared> ${PROJECT_SOURCE_DIR}/include/backtrail)

add_test(NAME trail_example COMMAND walk ${PROJECT_SOURCE_DIR}/tests/data/version-1.trail 3)
set_tests_properties(trail_example PROPERTIES PASS_REGULAR_EXPRESSION
  "stream 1 \\(sample\\): 611 instructions, 101 calls\n  1:611 0x401006 /bin/sample\n  1:610 0x401003 /bin/sample\n  1:609 0x401000 /bin/sample\n")
