# Builds the examples against an installed layac:
#
#     cmake -S examples -B /tmp/examples -DCMAKE_PREFIX_PATH=PREFIX && cmake --build /tmp/examples
cmake_minimum_required(VERSION 3.20)
project(layac_examples LANGUAGES C)

find_package(layac 0.1 REQUIRED)

add_executable(typed typed.c)
target_link_libraries(typed PRIVATE layac::layac)

add_executable(predict predict.c)
target_link_libraries(predict PRIVATE layac::layac)

add_executable(batch batch.c)
target_link_libraries(batch PRIVATE layac::layac_static)

# A plug-in needs only the headers.
add_library(attention_plugin MODULE attention_plugin.c)
target_include_directories(attention_plugin PRIVATE
                           $<TARGET_PROPERTY:layac::layac,INTERFACE_INCLUDE_DIRECTORIES>)
target_link_libraries(attention_plugin PRIVATE m)
