find_package(Java 17 REQUIRED COMPONENTS Runtime Development)

add_executable(jdk_script_driver driver.c)
target_link_libraries(jdk_script_driver PRIVATE farpool::executor_static)

add_test(NAME jdk_differential COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/compare.py
  --java ${Java_JAVA_EXECUTABLE} --driver $<TARGET_FILE:jdk_script_driver>)
set_tests_properties(jdk_differential PROPERTIES TIMEOUT 300 LABELS executor)
