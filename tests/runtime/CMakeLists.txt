# Kernels written by hand, so that the runtime is tested without the compiler.
add_library(toy-kernels MODULE toy_kernels.cpp)

ingot_test(runtime-tests
  SOURCES
    bf16_check_test.cpp
    chat_data_test.cpp
    checkpoint_test.cpp
    data_changes_test.cpp
    data_door_test.cpp
    data_test.cpp
    elements_test.cpp
    heap_counter.cpp
    mixture_test.cpp
    profile_test.cpp
    program_test.cpp
    records_test.cpp
    report_test.cpp
    sample_test.cpp
    schedule_test.cpp
    stored_program_test.cpp
    tensor_data_test.cpp
    text_files_test.cpp
    thread_pool_test.cpp
    timeline_test.cpp
    tokenizer_test.cpp
    toy_builder.cpp
    toy_program.cpp
    train_test.cpp
    trainer_test.cpp
  LIBRARIES Ingot::runtime Threads::Threads nlohmann_json::nlohmann_json ${INGOT_ZLIB} ${INGOT_ZSTD})
add_dependencies(runtime-tests toy-kernels)
if(INGOT_HAS_PARQUET)
  target_sources(runtime-tests PRIVATE parquet_test.cpp)
  target_link_libraries(runtime-tests PRIVATE Ingot::parquet)
endif()
target_compile_definitions(runtime-tests PRIVATE INGOT_TOY_KERNELS="$<TARGET_FILE:toy-kernels>")
# TSan's `operator new` would clash with the heap counter's. It still sees the malloc underneath.
if(CMAKE_CXX_FLAGS MATCHES "-fsanitize=thread")
  target_link_options(runtime-tests PRIVATE -fno-sanitize-link-c++-runtime)
endif()

if(INGOT_HAS_CUDA)
  add_subdirectory(cuda)
endif()
