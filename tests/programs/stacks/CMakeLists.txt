# Tail calls need -O2.
enable_language(CXX)
add_compile_options(-O2 -g -fno-stack-protector)

function(add_variants name source)
  set(sources ${source} probe.c)
  add_program(${name}_dynamic "${sources}" LINK LINKER:-z,lazy)
  add_program(${name}_static "${sources}" LINK -static)
  add_program(${name}_stripped "${sources}" LINK -s LINKER:-z,lazy)
endfunction()
add_variants(scenes scenes.c)
add_variants(exceptions exceptions.cc)

add_program(work work.c LINK -static)
add_program(requests requests.c)

add_library(crossing SHARED crossing_library.cc)
add_program(crossing crossing.cc LINK LINKER:-z,lazy)
target_link_libraries(program_crossing PRIVATE crossing)
