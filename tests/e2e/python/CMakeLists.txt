find_package(Python3 REQUIRED COMPONENTS Interpreter Development.Embed)
add_executable(sanitized_python sanitized_python.c)
if(FARPOOL_SANITIZE MATCHES thread)
  target_sources(sanitized_python PRIVATE ../../tsan_nng.c)
endif()
target_link_libraries(sanitized_python PRIVATE Python3::Python)
set_target_properties(sanitized_python PROPERTIES ENABLE_EXPORTS ON
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
