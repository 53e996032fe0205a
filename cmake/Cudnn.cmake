# cuDNN is optional, and comes apart from the toolkit. Its headers are needed to build its attention
# into the runtime; the library is loaded at run time.

set(INGOT_HAS_CUDNN OFF)
if(NOT INGOT_HAS_CUDA)
  return()
endif()

# The second is where `scripts/install test` puts it.
find_path(INGOT_CUDNN_INCLUDE cudnn_graph.h
  HINTS ${INGOT_CUDA_INCLUDE} ${INGOT_DEVELOPMENT_CACHE}/cuda/toolkit/nvidia/cudnn/include)
if(INGOT_CUDNN_INCLUDE)
  file(STRINGS ${INGOT_CUDNN_INCLUDE}/cudnn_graph.h device_properties REGEX "CUDNN_ATTR_ENGINE_DEVICEPROP")
endif()
if(device_properties)
  set(INGOT_HAS_CUDNN ON)
  target_include_directories(ingot-cuda-headers SYSTEM INTERFACE ${INGOT_CUDNN_INCLUDE})
else()
  message(STATUS "Building without cuDNN's attention: there is no cudnn_graph.h of cuDNN 9.8 or later")
endif()
