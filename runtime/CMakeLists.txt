find_program(INGOT_FLATC flatc REQUIRED)
set(format_header ${INGOT_GENERATED_DIR}/runtime/format/program_generated.h)
add_custom_command(OUTPUT ${format_header}
  COMMAND ${INGOT_FLATC} --cpp --cpp-std c++17 --scoped-enums --gen-object-api
    -o ${INGOT_GENERATED_DIR}/runtime/format ${CMAKE_CURRENT_SOURCE_DIR}/format/program.fbs
  DEPENDS format/program.fbs)
add_custom_target(ingot-format DEPENDS ${format_header})

find_path(INGOT_XXHASH_INCLUDE xxhash.h REQUIRED)
find_path(INGOT_PCRE2_INCLUDE pcre2.h REQUIRED)
find_library(INGOT_PCRE2 pcre2-8 REQUIRED)
find_path(INGOT_UTF8PROC_INCLUDE utf8proc.h REQUIRED)
find_library(INGOT_UTF8PROC utf8proc REQUIRED)
find_path(INGOT_ZLIB_INCLUDE zlib.h REQUIRED)
find_library(INGOT_ZLIB z REQUIRED)
find_path(INGOT_ZSTD_INCLUDE zstd.h REQUIRED)
find_library(INGOT_ZSTD zstd REQUIRED)

add_library(ingot-runtime STATIC
  checkpoint/contents.cpp
  checkpoint/folder.cpp
  checkpoint/keeper.cpp
  checkpoint/kept.cpp
  checkpoint/load.cpp
  checkpoint/manifest.cpp
  checkpoint/match.cpp
  checkpoint/paths.cpp
  checkpoint/safetensors.cpp
  checkpoint/save.cpp
  checkpoint/source.cpp
  cpu/arena.cpp
  cpu/bf16_check.cpp
  cpu/collectives.cpp
  cpu/command_list.cpp
  cpu/device.cpp
  cpu/float_mode.cpp
  cpu/launches.cpp
  cpu/library.cpp
  cpu/thread_pool.cpp
  data/batch_buffer.cpp
  data/corpus.cpp
  data/data_file.cpp
  data/encode.cpp
  data/fingerprint.cpp
  data/folders.cpp
  data/formats.cpp
  data/memory.cpp
  data/packing.cpp
  data/random_data.cpp
  data/records.cpp
  data/sample_files.cpp
  data/shard.cpp
  data/tensor_data.cpp
  data/token_writer.cpp
  data/tokens.cpp
  data/unpacker.cpp
  data/watched_file.cpp
  data/whole_pass.cpp
  debug/rehearsal.cpp
  debug/replay.cpp
  debug/single_launches.cpp
  pretrained/config.cpp
  pretrained/export.cpp
  pretrained/fields.cpp
  pretrained/gpt.cpp
  pretrained/import.cpp
  pretrained/llama.cpp
  pretrained/parameters.cpp
  pretrained/rope.cpp
  pretrained/shards.cpp
  pretrained/text_files.cpp
  profile/call_table.cpp
  profile/ceilings.cpp
  profile/recorder.cpp
  profile/sums.cpp
  profile/tables.cpp
  profile/trace.cpp
  program/inspect.cpp
  program/program.cpp
  program/reader.cpp
  program/roofline.cpp
  program/storage.cpp
  program/verify.cpp
  program/verify_cuda.cpp
  program/verify_ranks.cpp
  ranks/combine.cpp
  ranks/job.cpp
  ranks/placement.cpp
  ranks/traffic.cpp
  ranks/whole_tensor.cpp
  ranks/world.cpp
  report/chart.cpp
  report/history.cpp
  report/markup.cpp
  report/report.cpp
  report/tensorboard.cpp
  text/added_tokens.cpp
  text/bpe.cpp
  text/json.cpp
  text/pattern.cpp
  text/spec.cpp
  text/text_reader.cpp
  text/tokenizer.cpp
  text/tokenizer_files.cpp
  text/tokenizer_json.cpp
  text/unicode.cpp
  c_api.cpp
  checksum.cpp
  elements.cpp
  executor.cpp
  feeds.cpp
  input_memory.cpp
  integers.cpp
  file.cpp
  frozen_weights.cpp
  hyperparameters.cpp
  log.cpp
  machine.cpp
  output.cpp
  sample.cpp
  schedule.cpp
  train.cpp
  trainer.cpp
  trainer_impl.cpp
  types.cpp
  warn.cpp)
ingot_embed(report/report.css)
add_library(Ingot::runtime ALIAS ingot-runtime)
add_dependencies(ingot-runtime ingot-format)
target_compile_features(ingot-runtime PUBLIC cxx_std_20)
target_include_directories(ingot-runtime PUBLIC include
  PRIVATE ${INGOT_XXHASH_INCLUDE} ${INGOT_PCRE2_INCLUDE} ${INGOT_UTF8PROC_INCLUDE}
    ${INGOT_ZLIB_INCLUDE} ${INGOT_ZSTD_INCLUDE})
# Headers alone, so nothing that links the runtime needs it.
target_link_libraries(ingot-runtime PRIVATE $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
target_link_libraries(ingot-runtime PRIVATE ingot-private Threads::Threads ${CMAKE_DL_LIBS})
target_link_libraries(ingot-runtime PRIVATE ${INGOT_PCRE2} ${INGOT_UTF8PROC} ${INGOT_ZLIB} ${INGOT_ZSTD})

set_source_files_properties(profile/ceilings.cpp PROPERTIES COMPILE_OPTIONS "-O2;-ffp-contract=fast")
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
  target_sources(ingot-runtime PRIVATE
    cuda/context.cpp
    cuda/cublaslt.cpp
    cuda/driver.cpp
    cuda/function.cpp
    cuda/gemms.cpp
    cuda/gpu.cpp
    cuda/host_space.cpp
    cuda/kernels.cpp
    cuda/memory.cpp
    cuda/replay.cpp
    cuda/stopwatch.cpp
    cuda/streams.cpp)
  target_link_libraries(ingot-runtime PRIVATE ingot-cuda-headers)

  if(INGOT_HAS_NCCL)
    target_sources(ingot-runtime PRIVATE cuda/collectives.cpp cuda/nccl.cpp)
  else()
    target_sources(ingot-runtime PRIVATE cuda/no_nccl.cpp)
  endif()

  # Compiled and linted here too, so that the build without a toolkit cannot break unseen.
  add_library(ingot-runtime-absent OBJECT cuda/absent.cpp cuda/no_nccl.cpp)
  target_link_libraries(ingot-runtime-absent PRIVATE ingot-runtime ingot-private ingot-cuda-headers)
else()
  target_sources(ingot-runtime PRIVATE cuda/absent.cpp)
endif()
