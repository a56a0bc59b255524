file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(bt_symbols STATIC ${sources})
target_link_libraries(bt_symbols PUBLIC bt_trail bt_base PRIVATE dep::dw dep::elf dep::iberty)
