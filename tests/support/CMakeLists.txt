file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(bt_test_support STATIC ${sources})
target_include_directories(bt_test_support PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(bt_test_support PUBLIC bt_trail)
