pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)

# Each test_*.c is a program; the other sources here are fixtures that they share.
file(GLOB programs CONFIGURE_DEPENDS test_*.c)
file(GLOB fixtures CONFIGURE_DEPENDS *.c)
list(FILTER fixtures EXCLUDE REGEX "/test_[^/]*$")
add_library(unit_fixtures OBJECT ${fixtures})
target_link_libraries(unit_fixtures PUBLIC farpool_server PkgConfig::CMOCKA)

foreach(source ${programs})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE unit_fixtures)
  add_test(NAME ${name} COMMAND ${name})
  set_tests_properties(${name} PROPERTIES TIMEOUT 180)
endforeach()

add_subdirectory(executor)
