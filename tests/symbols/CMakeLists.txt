enable_language(CXX)

# One C++ program, built in several ways. The system tests record it too.
function(add_shapes name)
  add_executable(${name} shapes.cc)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  target_compile_options(${name} PRIVATE -O2 -g -fno-sanitize=all ${ARGN})
  target_link_options(${name} PRIVATE -fno-sanitize=all LINKER:--build-id ${ARGN})
endfunction()
add_shapes(shapes)
add_shapes(shapes_fixed -no-pie -gdwarf-4 -fcf-protection -Wl,-z,ibtplt)

add_unit_test(symbols SOURCES test_symbols.c LIBRARIES bt_symbols bt_test_support)
target_compile_definitions(test_symbols PRIVATE FIXTURES="${CMAKE_CURRENT_BINARY_DIR}")
add_dependencies(test_symbols shapes shapes_fixed)

add_unit_test(jit_names SOURCES test_jit_names.c ../fuzz/perf_map_target.c
  LIBRARIES bt_record bt_symbols)
add_unit_test(code_names SOURCES test_code_names.c LIBRARIES bt_symbols)

add_executable(print_variables print_variables.c)
target_link_libraries(print_variables PRIVATE bt_replay bt_symbols)
# Replay looks for the runtime beside the program.
set_target_properties(print_variables PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
