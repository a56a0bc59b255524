file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(bt_hardware STATIC ${sources})
target_link_libraries(bt_hardware
  PUBLIC bt_symbols bt_isa bt_trail bt_base Threads::Threads
  PRIVATE dep::dw dep::elf dep::zydis dep::zstd ${CMAKE_DL_LIBS})
