file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(bt_trail STATIC ${sources})
target_link_libraries(bt_trail PUBLIC bt_base dep::zstd dep::xxhash)

# The same objects. The linker drops whatever the exported functions never reach.
target_compile_options(bt_trail PRIVATE -ffunction-sections -fno-semantic-interposition)
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/libbacktrail.map)
add_library(backtrail_shared SHARED $<TARGET_OBJECTS:bt_trail>)
target_link_libraries(backtrail_shared PRIVATE bt_base dep::zstd dep::xxhash)
target_link_options(backtrail_shared PRIVATE LINKER:--version-script=${exports} LINKER:--gc-sections)
set_target_properties(backtrail_shared PROPERTIES
  OUTPUT_NAME backtrail VERSION ${PROJECT_VERSION} SOVERSION 0 LINKER_LANGUAGE C
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR} LINK_DEPENDS ${exports})

# At -O2, GCC leaves the check of every step scalar.
set_source_files_properties(flow_decode.c PROPERTIES COMPILE_OPTIONS -ftree-vectorize)
