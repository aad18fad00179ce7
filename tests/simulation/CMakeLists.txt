# The simulation has one real thread, so ThreadSanitizer has nothing to check in it.
if(FARPOOL_SANITIZE MATCHES thread)
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS *.c)
add_executable(simulation ${sources})
target_link_libraries(simulation PRIVATE farpool_server)

# Each WRAP(type, name, ...) replaces the function `name`; see wrap.h.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${sources})
foreach(source ${sources})
  file(STRINGS ${source} wrappers REGEX "^WRAP\\(")
  list(TRANSFORM wrappers REPLACE "^WRAP\\([^,]+, ([a-z0-9_]+),.*" "LINKER:--wrap=\\1")
  target_link_options(simulation PRIVATE ${wrappers})
endforeach()

add_test(NAME simulation COMMAND simulation)
set_tests_properties(simulation PROPERTIES TIMEOUT 300)
