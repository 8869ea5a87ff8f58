# The layac command. Every .c file here is part of it.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
add_executable(layac ${sources})
target_include_directories(layac PRIVATE ${PROJECT_SOURCE_DIR}/apps)
target_link_libraries(layac PRIVATE layac_server ${io_of_apps} layac_internal m)

set(workloads ${PROJECT_SOURCE_DIR}/bench/workloads.jsonl)
set_source_files_properties(bench.c PROPERTIES COMPILE_DEFINITIONS LY_WORKLOADS="${workloads}"
                                               OBJECT_DEPENDS ${workloads})

# Completions and the man page are written by the command itself.
if(NOT CMAKE_CROSSCOMPILING)
  set(kinds bash zsh fish man)
  set(names layac _layac layac.fish layac.1)
  set(folders bash-completion/completions zsh/site-functions fish/vendor_completions.d man/man1)
  foreach(kind name folder IN ZIP_LISTS kinds names folders)
    set(file ${CMAKE_CURRENT_BINARY_DIR}/reference/${name})
    install(CODE "file(MAKE_DIRECTORY [[${CMAKE_CURRENT_BINARY_DIR}/reference]])
                  execute_process(COMMAND [[$<TARGET_FILE:layac>]] reference ${kind} OUTPUT_FILE [[${file}]]
                                  COMMAND_ERROR_IS_FATAL ANY)")
    install(FILES ${file} DESTINATION ${CMAKE_INSTALL_DATADIR}/${folder})
  endforeach()
endif()
