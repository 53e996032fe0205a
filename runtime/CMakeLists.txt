find_program(INGOT_FLATC flatc REQUIRED)
set(format_header ${INGOT_GENERATED_DIR}/runtime/format/program_generated.h)
add_custom_command(OUTPUT ${format_header}
  COMMAND ${INGOT_FLATC} --cpp --cpp-std c++17 --scoped-enums --gen-object-api
    -o ${INGOT_GENERATED_DIR}/runtime/format ${CMAKE_CURRENT_SOURCE_DIR}/format/program.fbs
  DEPENDS format/program.fbs)
add_custom_target(ingot-format DEPENDS ${format_header})

find_path(INGOT_XXHASH_INCLUDE xxhash.h REQUIRED)
find_path(INGOT_UTF8PROC_INCLUDE utf8proc.h REQUIRED)
find_library(INGOT_UTF8PROC utf8proc REQUIRED)

add_library(ingot-runtime STATIC)
ingot_sources(ingot-runtime . EXCEPT "^cuda/|mpi.cpp$")
add_dependencies(ingot-runtime ingot-format)
target_compile_features(ingot-runtime PUBLIC cxx_std_20)
target_include_directories(ingot-runtime PUBLIC include
  PRIVATE ${INGOT_XXHASH_INCLUDE} ${INGOT_UTF8PROC_INCLUDE})
# nlohmann_json is headers alone, so nothing that links the runtime needs it.
target_link_libraries(ingot-runtime PRIVATE $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>
  ingot-private Threads::Threads ${CMAKE_DL_LIBS} ${INGOT_UTF8PROC})

set_source_files_properties(executor/ceilings.cpp PROPERTIES COMPILE_OPTIONS "-O2;-ffp-contract=fast")
set_source_files_properties(ranks/combine.cpp PROPERTIES COMPILE_OPTIONS -fopenmp-simd)

if(INGOT_HAS_MPI)
  target_sources(ingot-runtime PRIVATE ranks/mpi.cpp)
  target_link_libraries(ingot-runtime PRIVATE $<BUILD_INTERFACE:ingot-mpi-headers>)

  # Compiled and linted here too, so that the build without MPI cannot break unseen.
  add_library(ingot-runtime-no-mpi OBJECT ranks/no_mpi.cpp)
  target_link_libraries(ingot-runtime-no-mpi PRIVATE ingot-runtime ingot-private)
else()
  target_sources(ingot-runtime PRIVATE ranks/no_mpi.cpp)
endif()

if(INGOT_HAS_CUDA)
  ingot_sources(ingot-runtime cuda EXCEPT "absent|collectives|cudnn|nccl")
  target_link_libraries(ingot-runtime PRIVATE ingot-cuda-headers)

  if(INGOT_HAS_CUDNN)
    ingot_sources(ingot-runtime cuda/cudnn)
  else()
    target_sources(ingot-runtime PRIVATE cuda/no_cudnn.cpp)
  endif()

  if(INGOT_HAS_NCCL)
    target_sources(ingot-runtime PRIVATE cuda/collectives.cpp cuda/nccl.cpp)
  else()
    target_sources(ingot-runtime PRIVATE cuda/no_nccl.cpp)
  endif()

  # Compiled and linted here too, so that the build without a toolkit cannot break unseen.
  add_library(ingot-runtime-absent OBJECT cuda/absent.cpp cuda/no_cudnn.cpp cuda/no_nccl.cpp)
  target_link_libraries(ingot-runtime-absent PRIVATE ingot-runtime ingot-private ingot-cuda-headers)
else()
  target_sources(ingot-runtime PRIVATE cuda/absent.cpp)
endif()
