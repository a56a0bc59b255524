# These are built for each guest when they are needed. Here they are only checked.
add_library(vm_guest_programs OBJECT work.c twin.c service.c
  ${PROJECT_SOURCE_DIR}/examples/greeter.c ${PROJECT_SOURCE_DIR}/bench/vm_loop.c)
