add_unit_test(isa SOURCES test_isa.c LIBRARIES bt_isa)
