add_unit_test(export SOURCES test_addresses.c LIBRARIES bt_export bt_test_support)
add_unit_test(cut SOURCES test_cut.c LIBRARIES bt_export bt_trail_model)
add_unit_test(attachment SOURCES test_attachment.c LIBRARIES bt_trail)
