pkg_check_modules(PROTOBUF_C REQUIRED IMPORTED_TARGET libprotobuf-c)
find_program(PROTOC_C protoc-c REQUIRED)

set(generated ${CMAKE_CURRENT_BINARY_DIR}/farpool/v1/farpool.pb-c)
add_custom_command(
  OUTPUT ${generated}.c ${generated}.h
  COMMAND ${PROTOC_C} -I ${CMAKE_CURRENT_SOURCE_DIR} --c_out=${CMAKE_CURRENT_BINARY_DIR} farpool/v1/farpool.proto
  DEPENDS farpool/v1/farpool.proto)

add_library(farpool_proto OBJECT ${generated}.c)
target_compile_options(farpool_proto PRIVATE -w)
target_include_directories(farpool_proto SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(farpool_proto PUBLIC PkgConfig::PROTOBUF_C)

install(FILES farpool/v1/farpool.proto DESTINATION ${CMAKE_INSTALL_DATADIR}/farpool/proto/farpool/v1)
