# The tests build these for each guest. Here they are only checked.
add_library(vm_guest_programs OBJECT work.c twin.c service.c)
