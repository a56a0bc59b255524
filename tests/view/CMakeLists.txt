add_unit_test(http SOURCES test_http.c ../fuzz/http_target.c LIBRARIES bt_view)
