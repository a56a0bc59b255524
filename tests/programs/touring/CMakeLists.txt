add_program(tour tour.c COMPILE -O0 -g LINK LINKER:-z,lazy)
add_program(tour_optimised tour.c COMPILE -O2 -g LINK LINKER:-z,lazy)
add_program(tour_stripped tour.c COMPILE -O0 LINK -s)
