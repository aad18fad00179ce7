include(CMakePackageConfigHelpers)

set(config_dir ${CMAKE_INSTALL_LIBDIR}/cmake/farpool)
install(EXPORT farpool NAMESPACE farpool:: FILE farpool-targets.cmake DESTINATION ${config_dir})
write_basic_package_version_file(farpool-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES farpool-config.cmake ${CMAKE_CURRENT_BINARY_DIR}/farpool-config-version.cmake
  DESTINATION ${config_dir})

# Paths in the .pc files are relative to ${pcfiledir}, so they are valid under any --prefix.
file(RELATIVE_PATH pc_to_include ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
function(farpool_install_pkg_config library description private_libs)
  configure_file(library.pc.in ${library}.pc @ONLY)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/${library}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endfunction()
farpool_install_pkg_config(farpool-executor "Thread pools, futures, timers and fork/join" "-pthread")
if(NOT FARPOOL_EXECUTOR_ONLY)
  farpool_install_pkg_config(farpool "${PROJECT_DESCRIPTION}" "-lnng -lsodium -lprotobuf-c -pthread")
endif()

if(NOT FARPOOL_PROGRAMS)
  return()
endif()

install(FILES ../systemd/farpoold.service DESTINATION lib/systemd/system)
install(FILES ../systemd/sysusers.conf DESTINATION lib/sysusers.d RENAME farpool.conf)
install(FILES ${PROJECT_SOURCE_DIR}/LICENSE TYPE DOC RENAME copyright)
install(FILES ${PROJECT_SOURCE_DIR}/CHANGELOG.md TYPE DOC)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs/ TYPE DOC
  PATTERN CMakeLists.txt EXCLUDE PATTERN __pycache__ EXCLUDE)

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR DEB)
  set(CPACK_PACKAGE_CONTACT "The farpool authors <farpool@example.invalid>"
    CACHE STRING "Maintainer of the .deb")
  set(CPACK_STRIP_FILES ON)
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_SECTION net)
  set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
    "The farpoold server, the farpool command, the C libraries with their headers,\nand the Python package.")
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
  set(CPACK_DEBIAN_PACKAGE_DEPENDS "systemd-standalone-sysusers | systemd-sysusers")
  set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "python3 (>= 3.11), python3-cloudpickle")
  file(GLOB CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA debian/*)
  set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
  set(CPACK_OUTPUT_CONFIG_FILE ${PROJECT_BINARY_DIR}/CPackConfig.cmake)
  include(CPack)
endif()
