# The package is assembled in share/farpool/python of the build directory: put that on PYTHONPATH.
# farpoold looks there, relative to its own directory, for the package that its Python workers import.
find_program(Python3_EXECUTABLE python3 PATHS /usr/bin NO_DEFAULT_PATH)
find_package(Python3 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
set(FARPOOL_PYTHON_DIR lib/python${Python3_VERSION_MAJOR}.${Python3_VERSION_MINOR}/dist-packages
  CACHE STRING "Where the Python package is installed, under the prefix")

set(package ${PROJECT_BINARY_DIR}/share/farpool/python/farpool)
file(GLOB_RECURSE modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/farpool
  farpool/*.py farpool/*.pyi farpool/py.typed)
foreach(module ${modules})
  cmake_path(GET module PARENT_PATH subpackage)
  file(MAKE_DIRECTORY ${package}/${subpackage})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/farpool/${module} ${package}/${module} SYMBOLIC)
  install(FILES farpool/${module} DESTINATION ${FARPOOL_PYTHON_DIR}/farpool/${subpackage})
endforeach()

file(GLOB native_sources CONFIGURE_DEPENDS native/*.c)
Python3_add_library(farpool_python MODULE ${native_sources})
target_link_libraries(farpool_python PRIVATE farpool::farpool_static)
set_target_properties(farpool_python PROPERTIES
  OUTPUT_NAME _native.abi3 LIBRARY_OUTPUT_DIRECTORY ${package})

install(TARGETS farpool_python LIBRARY DESTINATION ${FARPOOL_PYTHON_DIR}/farpool)

# A link lets the server's workers find the package under any prefix and any interpreter.
file(RELATIVE_PATH installed /share/farpool/python /${FARPOOL_PYTHON_DIR}/farpool)
file(CREATE_LINK ${installed} ${CMAKE_CURRENT_BINARY_DIR}/farpool SYMBOLIC)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/farpool DESTINATION share/farpool/python)
