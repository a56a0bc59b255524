add_unit_test(ring SOURCES test_ring.c simulation.c LIBRARIES bt_record)
