set(system ${PROJECT_SOURCE_DIR}/src/qemu/plugin/system)
add_unit_test(vm SOURCES test_vm.c ../fuzz/vm_target.c ${system}/pc.c ${system}/task_layout.c
  LIBRARIES bt_gdb)
add_unit_test(qemu_user SOURCES test_user.c ../fuzz/qemu_user_target.c LIBRARIES bt_qemu)
