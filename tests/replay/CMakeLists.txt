add_unit_test(schedule SOURCES test_schedule.c ../fuzz/state_target.c LIBRARIES bt_replay)

# Replay finds the runtime beside the program.
add_unit_test(state_version_1 SOURCES test_state_version_1.c LIBRARIES bt_replay)
target_compile_definitions(test_state_version_1 PRIVATE
  SAMPLE="${PROJECT_SOURCE_DIR}/tests/data/version-1-state.trail")
set_target_properties(test_state_version_1 PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

# The benchmark builds its own copy. This one is for the warnings and the linter.
add_executable(replay_seek ${PROJECT_SOURCE_DIR}/bench/replay_seek.c)
target_link_libraries(replay_seek PRIVATE backtrail_shared)
set_target_properties(replay_seek PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_executable(check_search check_search.c)
target_link_libraries(check_search PRIVATE bt_replay)
