# Builds each C example into examples/ of the build directory, against the public libraries only:
# plugin*.c as a plugin, embedded*.c on the executor alone, and the rest on libfarpool.
file(GLOB sources CONFIGURE_DEPENDS *.c)
foreach(source ${sources})
  get_filename_component(name ${source} NAME_WE)
  if(name MATCHES "^plugin")
    add_library(example_${name} MODULE ${source})
    target_link_libraries(example_${name} PRIVATE farpool::plugin)
  else()
    add_executable(example_${name} ${source})
    if(name MATCHES "^embedded")
      target_link_libraries(example_${name} PRIVATE farpool::executor)
    else()
      target_link_libraries(example_${name} PRIVATE farpool::farpool)
    endif()
  endif()
  set_target_properties(example_${name} PROPERTIES OUTPUT_NAME ${name} PREFIX ""
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/examples
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/examples)
endforeach()
