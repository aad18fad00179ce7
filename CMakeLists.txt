cmake_minimum_required(VERSION 4.4)
project(farpool VERSION 0.1.0 LANGUAGES C DESCRIPTION "A thread pool that you reach over the network")

option(BUILD_TESTING "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(FARPOOL_EXECUTOR_ONLY "Build only the executor library, which needs just libc" OFF)
include(CMakeDependentOption)
cmake_dependent_option(FARPOOL_PROGRAMS "Build farpoold and farpool"
  ${PROJECT_IS_TOP_LEVEL} "NOT FARPOOL_EXECUTOR_ONLY" OFF)
cmake_dependent_option(FARPOOL_PYTHON "Build the Python package without the programs"
  OFF "NOT FARPOOL_PROGRAMS" ${FARPOOL_PROGRAMS})
option(FARPOOL_WERROR "Treat warnings as errors" OFF)
set(FARPOOL_SANITIZE "" CACHE STRING "Sanitizers to build with, as for -fsanitize=")

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "Build type" FORCE)
endif()

if(NOT (CMAKE_C_COMPILER_ID STREQUAL GNU AND CMAKE_C_COMPILER_VERSION VERSION_GREATER_EQUAL 16) AND
   NOT (CMAKE_C_COMPILER_ID STREQUAL Clang AND CMAKE_C_COMPILER_VERSION VERSION_GREATER_EQUAL 22))
  message(FATAL_ERROR "farpool requires GCC 16 or clang 22, and ${CMAKE_C_COMPILER} is "
    "${CMAKE_C_COMPILER_ID} ${CMAKE_C_COMPILER_VERSION}; see docs/deployment.md")
endif()

set(CMAKE_C_STANDARD 23)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

add_compile_definitions(_GNU_SOURCE FARPOOL_VERSION="${PROJECT_VERSION}" HASH_NONFATAL_OOM=1)
# Assertions stay on in every build type: options follow the -DNDEBUG of CMAKE_C_FLAGS_<CONFIG>.
add_compile_options(-UNDEBUG)
add_compile_options(-Wall -Wextra -Wshadow -Wvla -Wformat=2 -fstack-protector-strong -fno-plt
  "$<$<COMPILE_LANGUAGE:C>:-Wstrict-prototypes;-Wmissing-prototypes>"
  $<$<BOOL:${FARPOOL_WERROR}>:-Werror>)
if(CMAKE_C_COMPILER_ID STREQUAL GNU AND CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  # gcc would clear and copy small structs with "rep" instructions, which are slow to start.
  set(string_strategy vector_loop:512:noalign,libcall:-1:noalign)
  add_compile_options(-mmemset-strategy=${string_strategy} -mmemcpy-strategy=${string_strategy})
endif()
if(FARPOOL_SANITIZE)
  add_compile_options(-fsanitize=${FARPOOL_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${FARPOOL_SANITIZE})
endif()

# One task crosses dozens of small modules, so link-time inlining matters. A target opts in with
# the property FARPOOL_LTO; the static libraries and the tests use the objects' ordinary code.
if(CMAKE_C_COMPILER_ID STREQUAL GNU AND NOT CMAKE_BUILD_TYPE STREQUAL Debug)
  add_compile_options(-flto -ffat-lto-objects)
  add_link_options("$<IF:$<BOOL:$<TARGET_PROPERTY:FARPOOL_LTO>>,-flto=auto,-fno-lto>")
endif()

# A task is allocated on one thread and freed on another, which is slow with glibc's malloc.
function(farpool_link_allocator target)
  find_library(MIMALLOC mimalloc)
  if(MIMALLOC AND NOT FARPOOL_SANITIZE)
    target_link_libraries(${target} PRIVATE
      -Wl,--push-state,--no-as-needed ${MIMALLOC} -Wl,--pop-state)
  endif()
endfunction()

include(GNUInstallDirs)
find_package(Threads REQUIRED)

if(NOT FARPOOL_EXECUTOR_ONLY)
  find_package(PkgConfig REQUIRED)
  add_subdirectory(proto)
endif()
add_subdirectory(lib)
if(FARPOOL_PROGRAMS)
  add_subdirectory(server)
  add_subdirectory(client/cli)
endif()
if(FARPOOL_PYTHON)
  add_subdirectory(client/python)
endif()
add_subdirectory(deploy/package)

if(BUILD_TESTING AND FARPOOL_PROGRAMS AND PROJECT_IS_TOP_LEVEL)
  enable_testing()
  add_subdirectory(docs/examples)
  add_subdirectory(tests)
endif()
