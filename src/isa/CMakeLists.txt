file(GLOB sources CONFIGURE_DEPENDS *.c)
if(NOT HAS_NATIVE_ENGINE)
  list(FILTER sources EXCLUDE REGEX "/syscall_[a-z]+\\.c$")
endif()
add_library(bt_isa_without_zydis OBJECT EXCLUDE_FROM_ALL without_zydis/x86.c)
if(NOT zydis_LIBRARY)
  list(FILTER sources EXCLUDE REGEX
    "/(accesses|classify_x86|data_flow|disassemble_x86|operand_registers)\\.c$")
  list(APPEND sources $<TARGET_OBJECTS:bt_isa_without_zydis>)
endif()
add_library(bt_isa STATIC ${sources})
target_link_libraries(bt_isa PUBLIC bt_base PRIVATE dep::zydis)
# Capstone is loaded only when it is needed.
target_include_directories(bt_isa PRIVATE ${capstone_INCLUDE})
