# The benchmark's drivers, built into bench/ in the build directory. tests/bench/run.sh runs them.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bench)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bench)

add_custom_target(bench)
add_library(bench_driver STATIC drivers/driver.c drivers/loopback.c)
target_include_directories(bench_driver PUBLIC drivers)

function(add_driver name source)
  add_executable(bench_${name} ${source})
  set_target_properties(bench_${name} PROPERTIES OUTPUT_NAME ${name})
  target_link_libraries(bench_${name} PRIVATE bench_driver Threads::Threads ${ARGN})
  add_dependencies(bench bench_${name})
endfunction()

enable_language(CXX)
foreach(peer libnats gearmand hiredis grpc++ libsodium)
  pkg_check_modules(${peer} REQUIRED IMPORTED_TARGET ${peer})
endforeach()
add_driver(farpool_c drivers/farpool_c.c farpool::farpool)
add_driver(farpool_wide drivers/farpool_wide.c farpool::farpool)
add_driver(nats drivers/nats.c PkgConfig::libnats)
add_driver(gearman drivers/gearman.c PkgConfig::gearmand)
add_driver(redis drivers/redis.c PkgConfig::hiredis)
add_driver(beanstalkd drivers/beanstalkd.c)
add_driver(grpc drivers/grpc.cc PkgConfig::grpc++)
add_driver(cipher drivers/cipher.c PkgConfig::libsodium)
# Debian's Abseil includes <ciso646>, which warns since C++20.
target_compile_options(bench_grpc PRIVATE -Wno-cpp)

add_driver(delay_proxy conditions/delay_proxy.c)
add_library(slow_read MODULE conditions/slow_read.c)
add_library(slow_sync MODULE conditions/slow_sync.c)
add_library(bench_plugin MODULE conditions/plugin.c)
target_link_libraries(bench_plugin PRIVATE farpool::plugin)

add_subdirectory(inprocess)
add_dependencies(bench slow_read slow_sync bench_plugin inprocess
  farpoold farpool_cli farpool_python)
