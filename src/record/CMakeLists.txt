file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(bt_record STATIC ${sources})
target_link_libraries(bt_record PUBLIC bt_engine bt_symbols bt_isa bt_trail bt_isa bt_base Threads::Threads)
add_dependencies(bt_record backtrail-runtime)
