pkg_check_modules(CLI_LIBS REQUIRED IMPORTED_TARGET jansson ncursesw)

file(GLOB sources CONFIGURE_DEPENDS */*.c)
add_library(farpool_cli_modules STATIC ${sources})
target_include_directories(farpool_cli_modules PUBLIC .)
target_link_libraries(farpool_cli_modules PUBLIC farpool_internal PkgConfig::CLI_LIBS)

add_executable(farpool_cli main.c)
set_target_properties(farpool_cli PROPERTIES OUTPUT_NAME farpool)
target_link_libraries(farpool_cli PRIVATE farpool_cli_modules)
set_target_properties(farpool_cli PROPERTIES FARPOOL_LTO ON)
farpool_link_allocator(farpool_cli)
install(TARGETS farpool_cli)

install(FILES manual/completion.bash RENAME farpool
  DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
install(FILES manual/completion.bash RENAME farpoold
  DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
install(FILES manual/completion.zsh RENAME _farpool
  DESTINATION ${CMAKE_INSTALL_DATADIR}/zsh/vendor-completions)

find_program(HELP2MAN help2man)
if(HELP2MAN AND NOT CMAKE_CROSSCOMPILING AND NOT FARPOOL_SANITIZE)
  add_custom_command(OUTPUT man1/farpool.1
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/manual/man_pages.sh $<TARGET_FILE_DIR:farpool_cli> man1
    DEPENDS farpool_cli farpoold manual/man_pages.sh VERBATIM)
  add_custom_target(man_pages ALL DEPENDS man1/farpool.1)
  install(DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/man1 TYPE MAN)
endif()
