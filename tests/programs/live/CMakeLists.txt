add_program(subject_O0 subject.c COMPILE -O0 -g)
add_program(subject_O2 subject.c COMPILE -O2 -g)
add_program(family family.c COMPILE -O0 -g)
