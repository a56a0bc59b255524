add_unit_test(base SOURCES test_base.c LIBRARIES bt_base dep::jansson)
