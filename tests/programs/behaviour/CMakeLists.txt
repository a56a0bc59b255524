add_program(parting parting.c COMPILE -O0 -g LINK -pie LINKER:-z,lazy)
add_program(oddities oddities.c COMPILE -O0 -g)
