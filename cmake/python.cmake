# The native part of the Python package: the libraries, the command and any CUDA module, in one folder.
target_sources(layac PRIVATE $<TARGET_OBJECTS:layac_support>)

# A wheel cannot hold links, so each library is one file with the name that the loader asks for.
set_target_properties(layac_shared layac_io_shared PROPERTIES VERSION 0)

set(parts layac layac_shared layac_io_shared)
if(TARGET layac-cuda)
  list(APPEND parts layac-cuda)
endif()
install(TARGETS ${parts} RUNTIME DESTINATION layac/lib COMPONENT python
                         LIBRARY DESTINATION layac/lib COMPONENT python NAMELINK_SKIP)
install(TARGETS layac_python LIBRARY DESTINATION layac COMPONENT python)
