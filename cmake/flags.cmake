# Compiler settings for all of the project's C.
if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

# Older ones lack the instructions of some kernels.
set(oldest_GNU 11)
set(oldest_Clang 13)
set(oldest_AppleClang 14)
set(oldest ${oldest_${CMAKE_C_COMPILER_ID}})
if(oldest AND CMAKE_C_COMPILER_VERSION VERSION_LESS oldest)
  message(FATAL_ERROR "layac needs GCC ${oldest_GNU}, Clang ${oldest_Clang}, Xcode ${oldest_AppleClang} or a later one, "
                      "and ${CMAKE_C_COMPILER} is ${CMAKE_C_COMPILER_VERSION}. Run make clean, and name another in CC.")
endif()

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
set(CMAKE_ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

# A compiler that fused multiplies and adds by itself could round a tile's edge unlike its body.
set(c_flags -ffp-contract=off -fno-math-errno -Wall -Wextra -Wshadow -Wvla -Wformat=2 -Wno-format-nonliteral
            -Wstrict-prototypes -Wmissing-prototypes -Wno-missing-field-initializers)
if(LAYAC_WERROR)
  list(APPEND c_flags -Werror)
endif()
add_compile_options("$<$<COMPILE_LANGUAGE:C>:${c_flags}>")
add_compile_definitions(_GNU_SOURCE _DARWIN_C_SOURCE)

# See src/base/module.h. auditwheel bundles only what is linked, and other systems name their libraries otherwise.
if(LAYAC_LINK_ALL OR SKBUILD OR NOT CMAKE_SYSTEM_NAME STREQUAL Linux)
  add_compile_definitions(LY_LINK_ALL)
else()
  add_link_options(LINKER:--as-needed)
endif()

if(LAYAC_SANITIZE)
  add_compile_options(-fsanitize=${LAYAC_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer -g1)
  add_link_options(-fsanitize=${LAYAC_SANITIZE})
endif()
if(LAYAC_BUILD_FUZZERS)
  add_compile_options(-fsanitize=fuzzer-no-link
                      -fsanitize-coverage-ignorelist=${CMAKE_CURRENT_LIST_DIR}/fuzz_ignored.txt)
endif()

find_package(Threads REQUIRED)

# GCC 12 for Arm crashes when it vectorizes a loop that takes the fmax of floats in a double. Kernels spell out
# their vectors, so they lose nothing.
if(CMAKE_C_COMPILER_ID STREQUAL GNU AND CMAKE_C_COMPILER_VERSION MATCHES "^12\\."
   AND CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  add_compile_options($<$<COMPILE_LANGUAGE:C>:-fno-tree-loop-vectorize>)
endif()

# GCC 11 unrolls a kernel's loop before it knows the tile's height, and warns of rows that are never reached.
if(CMAKE_C_COMPILER_ID STREQUAL GNU AND CMAKE_C_COMPILER_VERSION MATCHES "^11\\.")
  add_compile_options("$<$<COMPILE_LANGUAGE:C>:-Wno-array-bounds;-Wno-aggressive-loop-optimizations>")
endif()
