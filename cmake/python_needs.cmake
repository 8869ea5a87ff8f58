# pip shows only the end of a failed build, so this names all that is missing, and its packages, at once.
execute_process(COMMAND ${CMAKE_COMMAND} -E env LAYAC_SETUP=no PYTHON=${Python_EXECUTABLE}
                        sh ${PROJECT_SOURCE_DIR}/tools/setup.sh build python
                RESULT_VARIABLE lacking ERROR_VARIABLE advice OUTPUT_QUIET)
if(lacking)
  string(REPLACE "run make again" "run pip again" advice "${advice}")
  string(REPLACE "\n" "\n  " advice "  ${advice}") # CMake does not wrap indented lines.
  message(FATAL_ERROR "layac cannot be built from source.\n${advice}CPPFLAGS=-IFOLDER finds headers elsewhere.")
endif()
