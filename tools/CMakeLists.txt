add_subdirectory(cli)
add_subdirectory(ingot-run)
add_subdirectory(ingot)

add_executable(ingot-opt ingot-opt/main.cpp)
target_link_libraries(ingot-opt PRIVATE ingot-passes)
ingot_use_mlir(ingot-opt)

add_custom_target(ingot-tools DEPENDS ingot ingot-opt ingot-run)

if(INGOT_HAS_CUDA AND INGOT_BUILD_TESTS)
  add_subdirectory(gpu-check)
endif()
