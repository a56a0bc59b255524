add_executable(walk walk.c)
target_link_libraries(walk PRIVATE backtrail_shared)
set_target_properties(walk PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/examples)

add_executable(rewind rewind.c)
target_link_libraries(rewind PRIVATE backtrail_shared)
set_target_properties(rewind PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_executable(maze maze.c)
target_compile_options(maze PRIVATE -fno-sanitize=all)
target_link_options(maze PRIVATE -fno-sanitize=all)
set_target_properties(maze PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

# The tutorial builds its own copy. This one is for the warnings and the linter.
add_library(words OBJECT words.c)
