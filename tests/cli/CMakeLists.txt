add_unit_test(cli SOURCES test_cli.c LIBRARIES bt_cli)
# Keeps our print_error from taking the place of cmocka's.
target_link_options(test_cli PRIVATE LINKER:--exclude-libs,ALL)
