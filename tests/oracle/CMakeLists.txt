add_executable(single_step single_step.c)
set_target_properties(single_step PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_executable(continuity continuity.c)
target_link_libraries(continuity PRIVATE bt_trail)
set_target_properties(continuity PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
