# The extension lies beside the runtime, both in the build folder and when it is installed.
set(destination ${CMAKE_INSTALL_LIBEXECDIR}/backtrail)
file(RELATIVE_PATH bindir_from_extension
  ${CMAKE_INSTALL_FULL_LIBEXECDIR}/backtrail ${CMAKE_INSTALL_FULL_BINDIR})
configure_file(backtrail-gdb.py.in ${PROJECT_BINARY_DIR}/backtrail-gdb.py @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/backtrail-gdb.py DESTINATION ${destination})

file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/backtrail_gdb ${PROJECT_BINARY_DIR}/backtrail_gdb SYMBOLIC)
install(DIRECTORY backtrail_gdb DESTINATION ${destination} FILES_MATCHING PATTERN *.py
  PATTERN __pycache__ EXCLUDE)
