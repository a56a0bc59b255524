# The target is built twice. test_fuzz_trail works with any compiler, and runs briefly as a test.
# fuzz_trail needs Clang, and is built only when asked for.
set(skip_checksums FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION)

# Its own format.c takes the place of the library's, so that mutations get past the checksums.
add_unit_test(fuzz_trail SOURCES trail_driver.c trail_target.c ${PROJECT_SOURCE_DIR}/src/trail/format.c
  LIBRARIES bt_timed_model)
target_compile_definitions(test_fuzz_trail PRIVATE ${skip_checksums})

# Only for the warnings and for lint.
add_library(recorder_entry OBJECT recorder_entry.c)
target_compile_definitions(recorder_entry PRIVATE FUZZ_TARGET=fuzz_when)

if(CMAKE_C_COMPILER_ID STREQUAL Clang)
  file(GLOB trail_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/trail/*.c)
  set(fuzzer_flags -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all)
  add_executable(fuzz_trail EXCLUDE_FROM_ALL trail_target.c ${trail_sources})
  target_compile_definitions(fuzz_trail PRIVATE ${skip_checksums})
  target_compile_options(fuzz_trail PRIVATE ${fuzzer_flags})
  target_link_options(fuzz_trail PRIVATE ${fuzzer_flags})
  target_link_libraries(fuzz_trail PRIVATE bt_base dep::zstd dep::xxhash)

  add_executable(fuzz_perf_map EXCLUDE_FROM_ALL perf_map_target.c
    ${PROJECT_SOURCE_DIR}/src/record/jit_names.c ${PROJECT_SOURCE_DIR}/src/record/unnamed_code.c)
  target_compile_options(fuzz_perf_map PRIVATE ${fuzzer_flags})
  target_link_options(fuzz_perf_map PRIVATE ${fuzzer_flags})
  target_link_libraries(fuzz_perf_map PRIVATE bt_trail)

  # Only the named sources are instrumented; the libraries give the rest.
  function(add_recorder_fuzzer name)
    list(TRANSFORM ARGN PREPEND ${PROJECT_SOURCE_DIR}/src/)
    add_executable(fuzz_${name} EXCLUDE_FROM_ALL recorder_entry.c ${name}_target.c ${ARGN})
    target_compile_definitions(fuzz_${name} PRIVATE FUZZ_TARGET=fuzz_${name})
    target_compile_options(fuzz_${name} PRIVATE ${fuzzer_flags})
    target_link_options(fuzz_${name} PRIVATE ${fuzzer_flags})
    target_link_libraries(fuzz_${name} PRIVATE bt_analysis bt_record bt_replay)
  endfunction()
  add_recorder_fuzzer(state trail/state_log.c replay/images.c replay/schedule.c)
  add_recorder_fuzzer(expression analysis/expression.c)
  add_recorder_fuzzer(rules analysis/rules_parse.c analysis/rules_tokens.c analysis/normal_model.c)
  add_recorder_fuzzer(bytecode agent/bytecode.c agent/collect.c agent/ring.c
    ../tests/fuzz/toy_machine.c)
  add_recorder_fuzzer(tracing agent/bytecode.c agent/collect.c analysis/tfile.c gdb/tracing.c
    gdb/tracing_definitions.c gdb/tracing_frames.c gdb/tracing_report.c gdb/tracing_save.c
    ../tests/fuzz/toy_machine.c)
  target_link_libraries(fuzz_tracing PRIVATE bt_gdb)
  add_recorder_fuzzer(packets rsp/payload.c rsp/framing.c rsp/connection.c gdb/server.c
    gdb/run_packets.c gdb/point_packets.c gdb/value_packets.c gdb/process_packets.c
    gdb/file_packets.c gdb/thread_storage.c)
  target_link_libraries(fuzz_packets PRIVATE bt_gdb)
  add_recorder_fuzzer(vm symbols/kallsyms.c qemu/vm_scope.c gdb/stub_registers.c)
  target_link_libraries(fuzz_vm PRIVATE bt_gdb)
  add_recorder_fuzzer(qemu_user qemu/drain.c qemu/guests.c qemu/user_code.c qemu/user_tasks.c)
  target_link_libraries(fuzz_qemu_user PRIVATE bt_qemu)
  file(GLOB pt_sources RELATIVE ${PROJECT_SOURCE_DIR}/src CONFIGURE_DEPENDS
    ${PROJECT_SOURCE_DIR}/src/hardware/pt*.c)
  list(REMOVE_ITEM pt_sources hardware/pt_import.c)
  add_recorder_fuzzer(pt ${pt_sources} hardware/code_store.c hardware/piece.c hardware/track.c)
  target_link_libraries(fuzz_pt PRIVATE bt_hardware)
  add_recorder_fuzzer(pe hardware/binary_pe.c)
  target_link_libraries(fuzz_pe PRIVATE bt_trail)
  file(GLOB perf_sources RELATIVE ${PROJECT_SOURCE_DIR}/src CONFIGURE_DEPENDS
    ${PROJECT_SOURCE_DIR}/src/hardware/perf_*.c ${PROJECT_SOURCE_DIR}/src/hardware/bts*.c
    ${PROJECT_SOURCE_DIR}/src/hardware/coresight*.c)
  add_recorder_fuzzer(perf_data ${perf_sources} hardware/ini.c trail/samples.c trail/threads.c)
  target_link_libraries(fuzz_perf_data PRIVATE bt_hardware)
  add_recorder_fuzzer(when record/when.c)
  add_recorder_fuzzer(http view/http.c)
  add_recorder_fuzzer(mappings record/target_mappings.c)
  add_recorder_fuzzer(exec_plan engine/exec_plan.c)
  add_recorder_fuzzer(channel record/log_reader.c record/log_items.c record/space.c
    record/stream.c record/stamps.c record/timeline.c record/kept_files.c)
endif()
