# Headers only: a plugin links no library.
add_library(farpool_plugin INTERFACE)
target_include_directories(farpool_plugin INTERFACE
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
set_target_properties(farpool_plugin PROPERTIES EXPORT_NAME plugin)
add_library(farpool::plugin ALIAS farpool_plugin)
install(TARGETS farpool_plugin EXPORT farpool)
install(DIRECTORY include/farpool TYPE INCLUDE)

# Adds farpool::NAME and farpool::NAME_static, both named libFILE, from the object libraries OBJECTS.
# Each exports only fp_ symbols. An archive ignores visibility, so its objects are first linked into
# one relocatable object, in which objcopy localizes every other symbol.
function(farpool_add_public_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" FILE "OBJECTS;DEPENDENCIES")
  list(TRANSFORM arg_OBJECTS REPLACE "(.+)" "$<TARGET_OBJECTS:\\1>" OUTPUT_VARIABLE objects)
  string(REPLACE - _ target_prefix ${arg_FILE})
  set(shared ${target_prefix}_shared)
  set(static ${target_prefix}_static)

  add_library(${shared} SHARED ${objects})
  set_target_properties(${shared} PROPERTIES FARPOOL_LTO ON)
  target_link_options(${shared} PRIVATE LINKER:-Bsymbolic-functions
    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
  set_target_properties(${shared} PROPERTIES EXPORT_NAME ${name} VERSION ${PROJECT_VERSION}
    SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})

  add_custom_command(OUTPUT ${name}.o
    COMMAND ${CMAKE_LINKER} -r -o ${name}.o ${objects}
    COMMAND ${CMAKE_OBJCOPY} --wildcard --keep-global-symbol=fp_*
      --remove-section=.gnu.lto_* --remove-section=.gnu.debuglto_* ${name}.o
    DEPENDS ${arg_OBJECTS} ${objects} COMMAND_EXPAND_LISTS VERBATIM)
  add_library(${static} STATIC ${name}.o)
  set_target_properties(${static} PROPERTIES EXPORT_NAME ${name}_static)

  foreach(target ${shared} ${static})
    set_target_properties(${target} PROPERTIES OUTPUT_NAME ${arg_FILE} LINKER_LANGUAGE C)
    target_link_libraries(${target} INTERFACE farpool_plugin PRIVATE ${arg_DEPENDENCIES})
  endforeach()
  add_library(farpool::${name} ALIAS ${shared})
  add_library(farpool::${name}_static ALIAS ${static})
  install(TARGETS ${shared} ${static} EXPORT farpool)
endfunction()

file(GLOB executor_sources CONFIGURE_DEPENDS executor/*.c)
add_library(farpool_executor_objects OBJECT ${executor_sources})
target_include_directories(farpool_executor_objects PUBLIC include .)
target_link_libraries(farpool_executor_objects PUBLIC Threads::Threads)
farpool_add_public_library(executor FILE farpool-executor
  OBJECTS farpool_executor_objects DEPENDENCIES Threads::Threads)

if(FARPOOL_EXECUTOR_ONLY)
  return()
endif()

find_package(nng CONFIG REQUIRED)
pkg_check_modules(SODIUM REQUIRED IMPORTED_TARGET libsodium)
pkg_check_modules(PROTOBUF_C REQUIRED IMPORTED_TARGET libprotobuf-c)

file(GLOB remote_sources CONFIGURE_DEPENDS base/*.[ch] text/*.[ch] protocol/*.[ch] transport/*.[ch]
  client/*.[ch])
add_library(farpool_remote_objects OBJECT ${remote_sources})
set_target_properties(farpool_remote_objects PROPERTIES LINKER_LANGUAGE C)
target_link_libraries(farpool_remote_objects PUBLIC
  farpool_executor_objects farpool_proto nng::nng PkgConfig::SODIUM)

# Installed targets refer to their dependencies by library name, so that a user of the shared library needs none
# of their development packages.
farpool_add_public_library(farpool FILE farpool
  OBJECTS farpool_executor_objects farpool_remote_objects farpool_proto
  DEPENDENCIES "$<BUILD_INTERFACE:nng::nng;PkgConfig::SODIUM;PkgConfig::PROTOBUF_C>"
        "$<INSTALL_INTERFACE:nng;sodium;protobuf-c>" Threads::Threads)

# The programs and tests link this library, which also exposes the internal symbols.
add_library(farpool_internal STATIC)
target_link_libraries(farpool_internal PUBLIC
  farpool_remote_objects farpool_executor_objects farpool_proto)

if(FARPOOL_SANITIZE MATCHES thread)
  set(is_executable "$<STREQUAL:$<TARGET_PROPERTY:TYPE>,EXECUTABLE>")
  set_property(TARGET farpool_internal farpool_shared farpool_static APPEND PROPERTY INTERFACE_SOURCES
    "$<BUILD_INTERFACE:$<${is_executable}:${PROJECT_SOURCE_DIR}/tests/tsan_nng.c>>")
endif()
