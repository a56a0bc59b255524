# Programs for the system tests to record. None is sanitized: the recorder is what is under test.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
add_compile_options(-O1 -fno-sanitize=all)
add_link_options(-fno-sanitize=all -pthread)
include_directories(.)

function(add_program name source)
  cmake_parse_arguments(ARG "" "" "COMPILE;LINK" ${ARGN})
  add_executable(program_${name} ${source})
  set_target_properties(program_${name} PROPERTIES OUTPUT_NAME ${name})
  target_compile_options(program_${name} PRIVATE ${ARG_COMPILE})
  target_link_options(program_${name} PRIVATE ${ARG_LINK})
endfunction()

# Small self-checking programs that break translators.
add_program(exact_count hard/exact_count.S LINK -nostdlib -static)
add_program(self_identity hard/self_identity.c LINK -static-pie)
add_program(unwind_switch hard/unwind_switch.c COMPILE -fexceptions)
foreach(name altstack_overflow vfork_clone3)
  add_program(${name} hard/${name}.c COMPILE -O0)
endforeach()
foreach(name cpu_features descriptors fault_state kernel_pages nondeterminism odd_control
    rseq_abort seccomp_trap segment_gs signal_context signal_race signal_syscall smc_inline
    smc_mappings smc_views)
  add_program(${name} hard/${name}.c)
endforeach()

add_program(sort_pie sort.c LINK -pie)
add_program(sort_dynamic sort.c COMPILE -fno-pie LINK -no-pie)
add_program(sort_static sort.c LINK -static)
add_program(sort_static_pie sort.c LINK -static-pie)
add_program(sort_stripped sort.c LINK -pie -s)

add_program(exit_32 exit_32.S COMPILE -m32 LINK -m32 -nostdlib -static)
# The tests compile their own copies, each in its own way.
add_program(covered covered.c)
add_program(avx512 avx512.c COMPILE -mavx512f)
add_program(faults faults.c COMPILE -O0 LINK -pie)
add_program(ring_load ring_load.c LINK -static)
# The benchmark compiles its own copy. This one is for the warnings and for lint.
add_program(ring_pause ${PROJECT_SOURCE_DIR}/bench/ring_pause.c)
foreach(name ending signals)
  add_program(${name} ${name}.c LINK -static)
endforeach()
foreach(name children crowd inspect jit plugin_host print_arguments threads timed vdso worker)
  add_program(${name} ${name}.c)
endforeach()

function(add_plugin name factor)
  add_library(plugin_${name} MODULE plugin.c)
  target_compile_definitions(plugin_${name} PRIVATE WORK=${name} FACTOR=${factor})
endfunction()
add_plugin(triple 3)
add_plugin(quintuple 5)

add_subdirectory(cross)
add_subdirectory(live)
add_subdirectory(debugged)
add_subdirectory(stacks)
add_subdirectory(state)
add_subdirectory(steering)
add_subdirectory(values)
add_subdirectory(vm)
add_subdirectory(writes)
add_subdirectory(touring)

# These two have a function at one address.
set(traced_layout -no-pie -Wl,--section-start=.traced=0x500000)
add_program(traced_awkwardly traced_awkwardly.c COMPILE -O2 -g -fno-pie LINK ${traced_layout})
add_program(traced_O0 traced.c COMPILE -O0 -g -fno-pie LINK ${traced_layout})
add_program(traced_O2 traced.c COMPILE -O2 -g)
# As with ring_pause, the benchmark compiles its own copy.
add_program(tracepoint ${PROJECT_SOURCE_DIR}/bench/tracepoint.c)
add_subdirectory(regions)
add_subdirectory(behaviour)
