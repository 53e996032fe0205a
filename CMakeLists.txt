cmake_minimum_required(VERSION 3.25)
project(Ingot VERSION 0.1.0 LANGUAGES C CXX)

option(INGOT_BUILD_TESTS "Build the tests and the examples" ${PROJECT_IS_TOP_LEVEL})
option(INGOT_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)

include(cmake/Settings.cmake)
include(cmake/Mlir.cmake)
include(cmake/Cuda.cmake)
include(cmake/Mpi.cmake)

# Dependencies point one way: each folder uses only those above it, and the runtime uses none.
add_subdirectory(runtime)
foreach(part ir passes codegen frontend tools)
  if(EXISTS ${PROJECT_SOURCE_DIR}/${part}/CMakeLists.txt)
    add_subdirectory(${part})
  endif()
endforeach()

if(INGOT_BUILD_TESTS)
  enable_testing()
  foreach(part examples tests)
    if(EXISTS ${PROJECT_SOURCE_DIR}/${part}/CMakeLists.txt)
      add_subdirectory(${part})
    endif()
  endforeach()
endif()
