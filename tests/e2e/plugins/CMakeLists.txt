foreach(name test_plugin future_version)
  add_library(e2e_${name} MODULE ${name}.c)
  target_link_libraries(e2e_${name} PRIVATE farpool::plugin)
  set_target_properties(e2e_${name} PROPERTIES OUTPUT_NAME ${name} PREFIX ""
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test-plugins)
endforeach()
