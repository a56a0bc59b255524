add_unit_test(shapes SOURCES test_shapes.c LIBRARIES bt_engine)
