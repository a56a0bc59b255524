add_unit_test(ring SOURCES test_ring.c simulation.c LIBRARIES bt_record)

add_library(bt_timed_model STATIC timed_model.c)
target_include_directories(bt_timed_model PRIVATE ..)
target_link_libraries(bt_timed_model PUBLIC bt_record bt_trail_model)
add_unit_test(timing SOURCES test_timing.c LIBRARIES bt_timed_model)
add_unit_test(sieve SOURCES test_sieve.c LIBRARIES bt_timed_model)

foreach(name when mappings channel)
  add_unit_test(${name} SOURCES test_${name}.c ../fuzz/${name}_target.c LIBRARIES bt_timed_model)
endforeach()
target_compile_options(test_channel PRIVATE -Wno-missing-field-initializers)
