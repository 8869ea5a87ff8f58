# Each fuzz_NAME.c is a libFuzzer target, run by CTest. It starts from seeds/NAME/ and from what earlier runs
# found, which is kept in the build folder, as is any input that fails.
add_custom_target(fuzzers)

# The variables FUZZ_SECONDS and FUZZ_SEED (0 for any) steer a run. Mutations draw on the addresses that the code
# compares, so a seed repeats a run only where setarch may keep those still.
set(steer [[setarch -R true 2>/dev/null && set -- setarch -R "$@"
            exec "$@" -max_total_time="${FUZZ_SECONDS:-60}" -seed="${FUZZ_SEED:-0}" -reload=0]])

file(GLOB fuzzers CONFIGURE_DEPENDS fuzz_*.c)
foreach(source ${fuzzers})
  get_filename_component(program ${source} NAME_WE)
  string(REGEX REPLACE "^fuzz_" "" name ${program})
  add_executable(${program} ${source})
  target_link_libraries(${program} PRIVATE layac_testing)
  target_link_options(${program} PRIVATE -fsanitize=fuzzer)
  add_dependencies(fuzzers ${program})

  set(corpus ${CMAKE_CURRENT_BINARY_DIR}/corpus/${name})
  file(MAKE_DIRECTORY ${corpus})
  add_test(NAME ${program}
           COMMAND sh -c ${steer} sh $<TARGET_FILE:${program}>
                   -timeout=60 -verbosity=0 -artifact_prefix=${CMAKE_CURRENT_BINARY_DIR}/${name}- ${corpus}
                   ${CMAKE_CURRENT_SOURCE_DIR}/seeds/${name})
  set_tests_properties(${program} PROPERTIES LABELS fuzz
                       ENVIRONMENT LAYAC_CACHE=${CMAKE_CURRENT_BINARY_DIR}/cache)
endforeach()
