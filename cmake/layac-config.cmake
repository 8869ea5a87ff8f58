# find_package(layac) gives layac::layac and layac::layac_static.
# find_package(layac COMPONENTS io) also gives layac::io and layac::io_static, and needs libcurl and libcrypto.
include(CMakeFindDependencyMacro)
find_dependency(Threads)
include(${CMAKE_CURRENT_LIST_DIR}/layac-targets.cmake)

foreach(layac_component IN LISTS layac_FIND_COMPONENTS)
  if(layac_component STREQUAL "io" AND EXISTS ${CMAKE_CURRENT_LIST_DIR}/layac-io-targets.cmake)
    find_dependency(CURL)
    find_dependency(ZLIB)
    find_dependency(OpenSSL COMPONENTS Crypto)
    include(${CMAKE_CURRENT_LIST_DIR}/layac-io-targets.cmake)
    set(layac_io_FOUND TRUE)
  elseif(layac_FIND_REQUIRED_${layac_component})
    set(layac_FOUND FALSE)
    set(layac_NOT_FOUND_MESSAGE "This layac has no component \"${layac_component}\".")
  endif()
endforeach()
