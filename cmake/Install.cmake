# `product` builds everything that is installed.
add_custom_target(product)
foreach(target backtrail harnesses backtrail-runtime backtrail_shared command_docs)
  if(TARGET ${target})
    add_dependencies(product ${target})
  endif()
endforeach()

install(TARGETS backtrail)
if(TARGET backtrail_shared)
  install(TARGETS backtrail_shared)
endif()
if(TARGET backtrail-runtime)
  install(TARGETS backtrail-runtime DESTINATION ${CMAKE_INSTALL_LIBEXECDIR}/backtrail)
endif()
install(DIRECTORY include/backtrail TYPE INCLUDE)

file(RELATIVE_PATH includedir_from_libdir
  ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/backtrail.pc.in backtrail.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/backtrail.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

set(completions ${PROJECT_BINARY_DIR}/completions)
install(FILES ${PROJECT_BINARY_DIR}/backtrail.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(FILES ${completions}/backtrail.bash RENAME backtrail
  DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
install(FILES ${completions}/backtrail.fish
  DESTINATION ${CMAKE_INSTALL_DATADIR}/fish/vendor_completions.d)
# Debian's zsh reads site-functions only under /usr/local.
install(CODE "
  set(folder site-functions)
  if(CMAKE_INSTALL_PREFIX STREQUAL /usr)
    set(folder vendor-completions)
  endif()
  file(INSTALL [[${completions}/_backtrail]]
    DESTINATION \"\${CMAKE_INSTALL_PREFIX}/${CMAKE_INSTALL_DATADIR}/zsh/\${folder}\")")

install(FILES README.md TYPE DOC)
install(FILES LICENSE TYPE DOC RENAME copyright)
install(DIRECTORY docs examples TYPE DOC FILES_MATCHING PATTERN *.md PATTERN *.png PATTERN *.c)

set(CPACK_GENERATOR DEB)
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "The Backtrail maintainers")
set(CPACK_PACKAGE_DESCRIPTION "Backtrail records every instruction that an unmodified x86-64 \
Linux program\nexecutes, with no special hardware, and reads the record back as crash\n\
reports, histories and exact profiles.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION devel)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY ">=")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "libc6-dbg, less, qemu-user, libcapstone4, libllvm14")
include(CPack)
