# These link the executor alone, with its allocations routed through fault_injector.c.
add_library(executor_fixtures OBJECT job_fixture.c fault_injector.c)
target_link_libraries(executor_fixtures PUBLIC farpool_executor_objects PkgConfig::CMOCKA)

file(GLOB programs CONFIGURE_DEPENDS test_*.c)
foreach(source ${programs})
  get_filename_component(name ${source} NAME_WE)
  string(REPLACE test_ test_executor_ name ${name})
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE executor_fixtures farpool_executor_objects)
  target_link_options(${name} PRIVATE
    LINKER:--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=aligned_alloc)
  add_test(NAME ${name} COMMAND ${name})
  set_tests_properties(${name} PROPERTIES TIMEOUT 180 LABELS executor)
endforeach()

add_test(NAME example_embedded_pool COMMAND example_embedded_pool)
set_tests_properties(example_embedded_pool PROPERTIES TIMEOUT 60 LABELS executor
  PASS_REGULAR_EXPRESSION "^5050\n20100\nthe task was cancelled\n$")
