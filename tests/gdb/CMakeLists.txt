add_unit_test(flow_history SOURCES test_flow_history.c LIBRARIES bt_gdb bt_test_support)
add_unit_test(packets SOURCES test_packets.c ../fuzz/packets_target.c LIBRARIES bt_gdb)
