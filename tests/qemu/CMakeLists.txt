set(system ${PROJECT_SOURCE_DIR}/src/qemu/plugin/system)
add_unit_test(vm SOURCES test_vm.c ../fuzz/vm_target.c ${system}/pc.c ${system}/task_layout.c
  LIBRARIES bt_gdb)
