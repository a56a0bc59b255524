# Each Python test method is a CTest test of its own, so that a skipped one is counted as such.
find_program(PYTHON python3 HINTS /usr/bin)
if(NOT PYTHON)
  message(FATAL_ERROR "The system tests need Python 3.9 or later. Install it: apt install python3")
endif()

file(GLOB scripts CONFIGURE_DEPENDS *.py)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${scripts})
set(runner ${PYTHON} -B ${CMAKE_CURRENT_SOURCE_DIR}/run.py)
execute_process(COMMAND ${runner} --list OUTPUT_VARIABLE names COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCHALL "[^\n]+" names "${names}")

foreach(name ${names})
  add_test(NAME system.${name} COMMAND ${runner} ${name})
  set_tests_properties(system.${name} PROPERTIES LABELS system TIMEOUT 300 SKIP_RETURN_CODE 77
    ENVIRONMENT TEST_BUILD_DIR=${PROJECT_BINARY_DIR})
endforeach()

# This one needs two cores to itself.
set_tests_properties(system.processes.threads_run_in_parallel PROPERTIES RUN_SERIAL ON)
