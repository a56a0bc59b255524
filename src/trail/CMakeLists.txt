file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(bt_trail STATIC ${sources})
target_link_libraries(bt_trail PUBLIC bt_base dep::zstd dep::xxhash)
