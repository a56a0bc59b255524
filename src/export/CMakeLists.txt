file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(bt_export STATIC ${sources})
target_link_libraries(bt_export PUBLIC bt_analysis bt_hardware bt_trail bt_base)
