add_unit_test(base SOURCES test_base.c LIBRARIES bt_base dep::jansson)
add_unit_test(memory_limit SOURCES test_memory_limit.c LIBRARIES bt_base)
