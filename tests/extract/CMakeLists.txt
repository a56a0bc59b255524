add_unit_test(k_means SOURCES test_k_means.c LIBRARIES bt_extract)
