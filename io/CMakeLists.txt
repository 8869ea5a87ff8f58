# liblayac-io, shared and static. Every .c file under io/ is part of it.
find_package(CURL 7.66 REQUIRED)
find_package(ZLIB REQUIRED)
find_package(OpenSSL 1.1 REQUIRED COMPONENTS Crypto)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
add_library(layac_io_objects OBJECT ${sources})
target_include_directories(layac_io_objects PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(layac_io_objects PRIVATE layac_internal CURL::libcurl OpenSSL::Crypto ZLIB::ZLIB)

# The starter's adapters are data: see src/base/location.h. A wheel has them where a build folder does.
set(starter ${PROJECT_SOURCE_DIR}/models/starter)
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/data)
file(CREATE_LINK ${starter} ${PROJECT_BINARY_DIR}/data/starter SYMBOLIC)
file(GLOB versions CONFIGURE_DEPENDS ${starter}/v[0-9]*)
if(SKBUILD)
  install(DIRECTORY ${versions} DESTINATION layac/lib/data/starter COMPONENT python)
else()
  install(DIRECTORY ${versions} DESTINATION ${CMAKE_INSTALL_DATADIR}/layac/starter)
endif()

add_library(layac_io_shared SHARED $<TARGET_OBJECTS:layac_io_objects> $<TARGET_OBJECTS:layac_support>)
add_library(layac_io_static STATIC $<TARGET_OBJECTS:layac_io_objects>)
set_target_properties(layac_io_shared PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0)
foreach(linkage shared static)
  set_target_properties(layac_io_${linkage} PROPERTIES OUTPUT_NAME layac-io)
  target_link_libraries(layac_io_${linkage} PUBLIC layac_${linkage}
                                            PRIVATE CURL::libcurl OpenSSL::Crypto ZLIB::ZLIB Threads::Threads m
                                                    ${CMAKE_DL_LIBS})
endforeach()
