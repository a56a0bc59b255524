file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(bt_analysis STATIC ${sources})
target_link_libraries(bt_analysis PUBLIC bt_symbols bt_isa bt_trail bt_base PRIVATE dep::xxhash)
