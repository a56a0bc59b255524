file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(bt_replay STATIC ${sources})
target_link_libraries(bt_replay PUBLIC bt_engine bt_isa bt_trail bt_base Threads::Threads)
add_dependencies(bt_replay backtrail-runtime)
target_compile_options(bt_replay PRIVATE -ffunction-sections)

target_sources(backtrail_shared PRIVATE $<TARGET_OBJECTS:bt_replay>)
target_link_libraries(backtrail_shared PRIVATE bt_engine bt_isa)
