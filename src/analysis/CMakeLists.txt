file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(bt_analysis STATIC ${sources})
target_link_libraries(bt_analysis PUBLIC bt_replay bt_symbols bt_isa bt_agent bt_trail bt_base dep::sqlite
  PRIVATE dep::xxhash)

# GCC would pack a frame's fields into a vector to store them, which delays the loads that follow.
set_source_files_properties(stack_fold.c PROPERTIES COMPILE_OPTIONS -fno-tree-vectorize)

include(${PROJECT_SOURCE_DIR}/cmake/ShippedRules.cmake)
add_shipped_rules(bt_analysis)
