# The runtime and the QEMU plugin compile these sources too, so they are freestanding.
file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(bt_agent STATIC ${sources})
if(HAS_NATIVE_ENGINE)
  target_compile_options(bt_agent PRIVATE -mgeneral-regs-only)
endif()
