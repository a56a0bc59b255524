file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(bt_isa STATIC ${sources})
target_link_libraries(bt_isa PUBLIC bt_base PRIVATE dep::zydis)
# Capstone is loaded only when it is needed.
target_include_directories(bt_isa PRIVATE ${capstone_INCLUDE})
