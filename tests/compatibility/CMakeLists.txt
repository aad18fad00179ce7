# Programs and plugins as a user built them: from the released headers, as C11. They load the current
# libraries and are loaded by the current server.
set(release ${CMAKE_CURRENT_SOURCE_DIR}/release-0.1.0)
set(CMAKE_C_STANDARD 11)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/compatibility)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/compatibility)

function(farpool_add_released_program name library)
  add_executable(released_${name} ${release}/examples/${name}.c)
  target_include_directories(released_${name} BEFORE PRIVATE ${release}/include)
  target_link_libraries(released_${name} PRIVATE ${library})
endfunction()

function(farpool_add_released_plugin name source)
  add_library(released_${name} MODULE ${source})
  target_include_directories(released_${name} PRIVATE ${release}/include)
  set_target_properties(released_${name} PROPERTIES PREFIX "")
endfunction()

farpool_add_released_program(client farpool::farpool)
farpool_add_released_program(manual_sum farpool::farpool)
farpool_add_released_program(embedded_pool farpool::executor)
farpool_add_released_plugin(primes ${release}/examples/plugin_primes.c)
farpool_add_released_plugin(abi_plugin ${release}/abi_plugin.c)
