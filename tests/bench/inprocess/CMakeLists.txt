enable_language(CXX)
pkg_check_modules(tbb REQUIRED IMPORTED_TARGET tbb)
pkg_check_modules(glib REQUIRED IMPORTED_TARGET glib-2.0)

function(add_system_under_test name source)
  add_executable(inprocess_${name} harness.c ${source})
  target_compile_options(inprocess_${name} PRIVATE -O3) # to inline recursion, as the JIT does
  target_link_libraries(inprocess_${name} PRIVATE Threads::Threads ${ARGN})
  add_dependencies(inprocess inprocess_${name})
endfunction()

add_custom_target(inprocess)
# Static, as in farpoold. Calls into the shared library slow fib by about a third.
add_system_under_test(farpool farpool.c farpool::executor_static)
add_system_under_test(onetbb onetbb.cc PkgConfig::tbb)
add_system_under_test(gthreadpool gthreadpool.c PkgConfig::glib)
add_system_under_test(thread_per_task thread_per_task.c)
