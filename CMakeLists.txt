cmake_minimum_required(VERSION 3.20)

file(STRINGS include/layac.h version_line REGEX "define LAYAC_VERSION ")
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" layac_version "${version_line}")
project(layac VERSION ${layac_version} DESCRIPTION "Runs Laya decision models" LANGUAGES C)

option(LAYAC_BUILD_APPS "Build liblayac-io and the layac command, which need libcurl, libmicrohttpd and more" ON)
option(LAYAC_BUILD_TESTS "Build the C tests, which need cmocka" OFF)
option(LAYAC_BUILD_FUZZERS "Build the libFuzzer targets, which need clang" OFF)
option(LAYAC_CUDA "Build the CUDA module if nvcc is found" ON)
option(LAYAC_MLX "Build the MLX module if MLX is found" ON)
option(LAYAC_LINK_ALL "Link libcurl and libmicrohttpd, which on Linux are otherwise loaded at first use" OFF)
option(LAYAC_WERROR "Treat warnings as errors" OFF)
set(LAYAC_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

include(GNUInstallDirs)
include(cmake/flags.cmake)

# Installed programs and libraries find their neighbours wherever the prefix is moved.
file(RELATIVE_PATH lib_from_bin ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
if(APPLE)
  list(APPEND CMAKE_INSTALL_RPATH @loader_path @loader_path/${lib_from_bin})
else()
  list(APPEND CMAKE_INSTALL_RPATH $ORIGIN $ORIGIN/${lib_from_bin})
endif()

# A wheel has the shared libraries anyway, so its command uses them.
if(SKBUILD)
  include(cmake/python_needs.cmake)
  set(io_of_apps layac_io_shared)
else()
  set(io_of_apps layac_io_static)
endif()

if(APPLE)
  link_libraries(iconv) # Elsewhere it is part of the C library.
  # Homebrew links at most one of its OpenSSLs into its prefix.
  execute_process(COMMAND brew --prefix OUTPUT_VARIABLE brew_prefix OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  file(GLOB brewed_openssl "${brew_prefix}/opt/openssl*")
  list(APPEND CMAKE_SYSTEM_PREFIX_PATH ${brew_prefix} ${brewed_openssl})
endif()

add_subdirectory(src)
if(LAYAC_CUDA AND NOT LAYAC_SANITIZE AND NOT LAYAC_BUILD_FUZZERS AND NOT CMAKE_CROSSCOMPILING)
  include(cmake/cuda.cmake)
endif()
if(LAYAC_MLX AND NOT LAYAC_SANITIZE AND NOT LAYAC_BUILD_FUZZERS AND NOT CMAKE_CROSSCOMPILING)
  include(cmake/mlx.cmake)
endif()
if(LAYAC_BUILD_APPS)
  add_subdirectory(io)
  add_subdirectory(apps/server)
  add_subdirectory(apps/cli)
endif()
# Python cannot load what was built with a sanitizer.
if(LAYAC_BUILD_APPS AND NOT LAYAC_SANITIZE AND NOT LAYAC_BUILD_FUZZERS AND (SKBUILD OR NOT CMAKE_CROSSCOMPILING))
  include(cmake/python_extension.cmake)
endif()
include(cmake/install.cmake)
if(SKBUILD)
  include(cmake/python.cmake)
endif()

if(LAYAC_BUILD_TESTS OR LAYAC_BUILD_FUZZERS)
  enable_testing()
  add_subdirectory(tests)
endif()
