add_executable(walk walk.c)
target_link_libraries(walk PRIVATE backtrail_shared)
set_target_properties(walk PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/examples)

add_executable(rewind rewind.c)
target_link_libraries(rewind PRIVATE backtrail_shared)
set_target_properties(rewind PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
