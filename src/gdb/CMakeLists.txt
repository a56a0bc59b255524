file(GLOB sources CONFIGURE_DEPENDS *.c)

# A file that defines `gdb_service_NAME` is a service.
foreach(source ${sources})
  file(STRINGS ${source} definition REGEX "^const struct gdb_service gdb_service_[a-z_]+")
  if(definition MATCHES "(gdb_service_[a-z_]+)")
    string(APPEND declarations "extern const struct gdb_service ${CMAKE_MATCH_1};\n")
    string(APPEND addresses "&${CMAKE_MATCH_1}, ")
  endif()
endforeach()
file(CONFIGURE OUTPUT services.c CONTENT
  "#include \"gdb/service.h\"\n${declarations}const struct gdb_service *const gdb_services[] = {${addresses}NULL};\n")

add_library(bt_gdb STATIC ${sources} ${CMAKE_CURRENT_BINARY_DIR}/services.c)
target_link_libraries(bt_gdb PUBLIC bt_export bt_analysis bt_qemu bt_record bt_replay bt_symbols bt_trail bt_rsp bt_base
  $<TARGET_NAME_IF_EXISTS:bt_agent>)
target_link_libraries(bt_gdb PRIVATE dep::xxhash)

add_subdirectory(python)
