add_program(region_scenes scenes.c COMPILE -O2 -g -fno-optimize-sibling-calls)
target_link_libraries(program_region_scenes PRIVATE m)
add_program(region_walks walks.S LINK -nostdlib -static)
add_program(region_graphs graphs.c COMPILE -O0 -g)
