# Installs the command, the libraries, their headers, and the files by which pkg-config and CMake find them.
# No installed file names the prefix, so it can be moved. Back-end modules install themselves.
include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/layac)
file(RELATIVE_PATH include_from_lib ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
list(TRANSFORM CMAKE_DL_LIBS PREPEND -l OUTPUT_VARIABLE loader_flags)
if(APPLE)
  string(APPEND loader_flags " -liconv")
endif()

# libNAME is built by TARGET_shared and TARGET_static, and imported as layac::IMPORTED and
# layac::IMPORTED_static.
function(layac_install_library name target imported)
  set_target_properties(${target}_shared PROPERTIES EXPORT_NAME ${imported})
  set_target_properties(${target}_static PROPERTIES EXPORT_NAME ${imported}_static)
  add_library(layac::${imported} ALIAS ${target}_shared)
  add_library(layac::${imported}_static ALIAS ${target}_static)
  install(TARGETS ${target}_shared ${target}_static EXPORT ${name}-targets)
  install(EXPORT ${name}-targets NAMESPACE layac:: DESTINATION ${package_dir})
  configure_file(cmake/${name}.pc.in ${name}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/${name}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endfunction()

layac_install_library(layac layac layac)
file(GLOB headers CONFIGURE_DEPENDS include/*.h)
if(TARGET layac_io_shared)
  layac_install_library(layac-io layac_io io)
  install(TARGETS layac)
else()
  list(FILTER headers EXCLUDE REGEX "/layac_(io|table|remote|fallback)\\.h$")
endif()
install(FILES ${headers} TYPE INCLUDE)

write_basic_package_version_file(layac-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/layac-config.cmake ${PROJECT_BINARY_DIR}/layac-config-version.cmake
        DESTINATION ${package_dir})
install(FILES LICENSE NOTICE TYPE DOC)
