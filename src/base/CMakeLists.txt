file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(bt_base STATIC ${sources})
target_link_libraries(bt_base PUBLIC Threads::Threads)
