cmake_minimum_required(VERSION 3.20)
project(backtrail VERSION 0.1.0 LANGUAGES C ASM
  DESCRIPTION "Record every instruction a program executes, and walk the record")

option(BACKTRAIL_TESTS "Build the tests" ON)
option(BACKTRAIL_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(BACKTRAIL_WERROR "Treat compiler warnings as errors" ON)

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo)
endif()
set(CMAKE_C_FLAGS_RELWITHDEBINFO "-O2 -g")

# One layout for every prefix, since the prefix may be chosen as late as `cmake --install`.
set(CMAKE_INSTALL_LIBDIR lib CACHE STRING "Where libraries are installed")
include(GNUInstallDirs)
file(RELATIVE_PATH parts_from_bindir
  ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBEXECDIR}/backtrail)
file(RELATIVE_PATH parts_from_libdir
  ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_LIBEXECDIR}/backtrail)

include(cmake/Toolchain.cmake)
include(cmake/Dependencies.cmake)

add_compile_options(-Wall -Wextra -Wconversion $<$<BOOL:${BACKTRAIL_WERROR}>:-Werror>)
add_compile_definitions(_GNU_SOURCE BACKTRAIL_VERSION="${PROJECT_VERSION}"
  BACKTRAIL_PARTS_FROM_BINDIR="${parts_from_bindir}"
  BACKTRAIL_PARTS_FROM_LIBDIR="${parts_from_libdir}")
include_directories(include src)

function(add_existing_subdirectories parent)
  foreach(name ${ARGN})
    if(EXISTS ${PROJECT_SOURCE_DIR}/${parent}/${name}/CMakeLists.txt)
      add_subdirectory(${parent}/${name})
    endif()
  endforeach()
endfunction()

set(layers base isa agent rsp trail symbols engine record replay qemu hardware analysis
  export extract gdb view cli)
add_existing_subdirectories(src ${layers})
add_existing_subdirectories(. examples)

# The demo must crash where it returns, not in a compiler's check.
add_executable(crashy examples/crashy.c)
target_compile_options(crashy PRIVATE -O0 -g -fno-stack-protector -fno-sanitize=all)
target_link_options(crashy PRIVATE -fno-sanitize=all)

if(BACKTRAIL_TESTS)
  include(cmake/Testing.cmake)
  if(HAS_NATIVE_ENGINE)
    add_existing_subdirectories(tests support ${layers} fuzz programs oracle system)
  else()
    # The others record or replay x86-64 programs.
    add_existing_subdirectories(tests support base trail)
  endif()
endif()

include(cmake/Install.cmake)
