add_subdirectory(unit)
add_subdirectory(e2e/python)
add_subdirectory(compatibility)
add_subdirectory(jdk)
add_subdirectory(simulation)
add_subdirectory(fuzz)
add_subdirectory(e2e/plugins)

add_library(fault_injector MODULE e2e/fault_injector.c)
set_target_properties(fault_injector PROPERTIES PREFIX ""
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

option(FARPOOL_BENCH "Build the benchmark, which needs deploy/setup.sh bench" OFF)
if(FARPOOL_BENCH)
  add_subdirectory(bench)
endif()
