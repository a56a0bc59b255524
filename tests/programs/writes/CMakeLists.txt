add_program(stores stores.c COMPILE -O2 -g)
add_program(write_scenes scenes.c COMPILE -O2 -g -fno-builtin -fno-optimize-sibling-calls -U_FORTIFY_SOURCE)
add_program(write_scenes_unoptimized scenes.c COMPILE -O0 -g -U_FORTIFY_SOURCE)
add_program(seasons seasons.c COMPILE -O2 -g)
