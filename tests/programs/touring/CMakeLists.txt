add_program(tour tour.c COMPILE -O0 -g LINK LINKER:-z,lazy)
add_program(tour_optimised tour.c COMPILE -O2 -g LINK LINKER:-z,lazy)
add_program(tour_stripped tour.c COMPILE -O0 LINK -s)
add_program(work_32 "start_32.c;../vm/work.c" COMPILE -m32 -O0 -g -ffreestanding -fno-pic
  -fno-stack-protector LINK -m32 -nostdlib -static)
