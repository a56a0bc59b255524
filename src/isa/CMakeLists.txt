file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(bt_isa STATIC ${sources})
target_link_libraries(bt_isa PUBLIC bt_base PRIVATE dep::zydis)
