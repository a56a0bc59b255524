file(GLOB sources CONFIGURE_DEPENDS *.c)
if(NOT HAS_NATIVE_ENGINE)
  list(FILTER sources EXCLUDE REGEX "/(attach|sieve_groups|tracees)\\.c$")
endif()
add_library(bt_record STATIC ${sources})
target_link_libraries(bt_record PUBLIC bt_engine bt_symbols bt_isa bt_trail bt_isa bt_base Threads::Threads)
if(HAS_NATIVE_ENGINE)
  add_dependencies(bt_record backtrail-runtime)
endif()

# At -O2, GCC leaves the loop over stamps scalar.
set_source_files_properties(timeline.c PROPERTIES COMPILE_OPTIONS -ftree-vectorize)
