add_subdirectory(shared)
add_subdirectory(ingot-run)
add_custom_target(ingot-tools)
add_dependencies(ingot-tools ingot-run)
if(NOT INGOT_BUILD_COMPILER)
  return()
endif()

add_subdirectory(ingot)

add_executable(ingot-opt ingot-opt/main.cpp)
target_link_libraries(ingot-opt PRIVATE ingot-passes)
ingot_use_mlir(ingot-opt)

add_dependencies(ingot-tools ingot ingot-opt)
