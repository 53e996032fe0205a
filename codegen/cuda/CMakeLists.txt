ingot_embed(matmul.cu prelude.cu reductions.cu scatter.cu strip.cu)
target_sources(ingot-codegen PRIVATE
  backend.cpp expressions.cpp gemm.cpp grid.cpp loops.cpp matmul.cpp printer.cpp reductions.cpp
  scatter.cpp strip.cpp target.cpp)
add_subdirectory(attention)

if(INGOT_HAS_CUDA)
  # Apart from the rest, whose precompiled header was built without the toolkit's include path.
  add_library(ingot-nvrtc STATIC nvrtc.cpp nvrtc_library.cpp)
  target_link_libraries(ingot-nvrtc PRIVATE ingot-cuda-headers ${CMAKE_DL_LIBS})
  target_compile_definitions(ingot-nvrtc PRIVATE INGOT_CUDA_LIBRARIES="${INGOT_CUDA_LIBRARIES}")
  # Not built, but the linter needs its flags.
  add_library(ingot-no-nvrtc OBJECT EXCLUDE_FROM_ALL no_nvrtc.cpp)
  target_link_libraries(ingot-no-nvrtc PRIVATE ingot-mlir)
else()
  add_library(ingot-nvrtc STATIC no_nvrtc.cpp)
endif()
target_link_libraries(ingot-nvrtc PRIVATE ingot-mlir)
target_link_libraries(ingot-codegen PRIVATE ingot-nvrtc)
