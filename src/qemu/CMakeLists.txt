file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(bt_qemu STATIC ${sources})
target_link_libraries(bt_qemu PUBLIC bt_record)

# QEMU loads it, and supplies its own functions and glib's. It is never sanitized, so it has its
# own copies of what it needs from below.
file(GLOB plugin CONFIGURE_DEPENDS plugin/*.c plugin/system/*.c ${PROJECT_SOURCE_DIR}/src/agent/*.c
  ${PROJECT_SOURCE_DIR}/src/isa/classify*.c)
if(NOT zydis_LIBRARY)
  list(FILTER plugin EXCLUDE REGEX "/classify_x86\\.c$")
endif()
add_library(backtrail-qemu MODULE guests.c ../base/maps_line.c ../engine/exec_plan.c
  ../isa/registers.c ${plugin})
set_target_properties(backtrail-qemu PROPERTIES
  PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR} C_VISIBILITY_PRESET hidden)
target_compile_options(backtrail-qemu PRIVATE -fno-sanitize=all -ftls-model=initial-exec)
target_link_options(backtrail-qemu PRIVATE -fno-sanitize=all -Wl,--as-needed)
target_link_libraries(backtrail-qemu PRIVATE dep::zydis)
add_dependencies(bt_qemu backtrail-qemu)
install(TARGETS backtrail-qemu DESTINATION ${CMAKE_INSTALL_LIBEXECDIR}/backtrail)
