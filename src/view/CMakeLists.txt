file(GLOB sources CONFIGURE_DEPENDS *.c)
file(GLOB assets CONFIGURE_DEPENDS page/*)
add_library(bt_view STATIC ${sources})
target_link_libraries(bt_view PUBLIC bt_analysis bt_symbols bt_isa bt_rsp bt_trail bt_base)
set_source_files_properties(page.c PROPERTIES OBJECT_DEPENDS "${assets}"
  COMPILE_DEFINITIONS PAGE_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}/page")
