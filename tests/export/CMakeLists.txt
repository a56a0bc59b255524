add_unit_test(export SOURCES test_addresses.c LIBRARIES bt_export bt_test_support)
