pkg_check_modules(SERVER_LIBS REQUIRED IMPORTED_TARGET sqlite3 libxxhash jansson inih libmicrohttpd libseccomp)

file(GLOB sources CONFIGURE_DEPENDS */*.c */*/*.c)
add_library(farpool_server STATIC server.c ${sources})
target_include_directories(farpool_server PUBLIC .)
target_link_libraries(farpool_server PUBLIC farpool_internal PkgConfig::SERVER_LIBS ${CMAKE_DL_LIBS})

add_executable(farpoold main.c)
target_link_libraries(farpoold PRIVATE farpool_server)
# Plugins call plugin.h and executor.h in the program itself, so it exports all of both.
target_link_libraries(farpoold PRIVATE farpool_executor_objects)
set_target_properties(farpoold PROPERTIES ENABLE_EXPORTS ON)
install(TARGETS farpoold)

set_target_properties(farpoold PROPERTIES FARPOOL_LTO ON)
farpool_link_allocator(farpoold)
