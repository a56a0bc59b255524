file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(bt_rsp STATIC ${sources})
target_link_libraries(bt_rsp PUBLIC bt_base)
