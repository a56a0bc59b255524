file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(bt_extract STATIC ${sources})
target_link_libraries(bt_extract PUBLIC bt_analysis bt_qemu bt_replay bt_symbols bt_isa bt_trail bt_base m
  PRIVATE dep::zydis)

add_subdirectory(harness)
