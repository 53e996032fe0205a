add_executable(ingot-run main.cpp)
target_link_libraries(ingot-run PRIVATE ingot-cli)
# The runner is copied to other machines, and a third of it would be the names of its functions.
if(NOT INGOT_SANITIZE)
  target_link_options(ingot-run PRIVATE $<$<NOT:$<CONFIG:Debug>>:LINKER:--strip-all>)
endif()
