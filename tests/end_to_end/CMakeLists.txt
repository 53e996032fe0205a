ingot_test(end-to-end-test
  SOURCES
    determinism_test.cpp
    edge_cases_test.cpp
    large_graph_test.cpp
    loss_scaling_test.cpp
    memory_test.cpp
    precision_test.cpp
    prediction_test.cpp
    pytorch_test.cpp
    recurrent_test.cpp
    resume_test.cpp
    streaming_test.cpp
    vision_test.cpp
  LIBRARIES Ingot::ingot nlohmann_json::nlohmann_json)
target_precompile_headers(end-to-end-test PRIVATE ${PROJECT_SOURCE_DIR}/tests/support/probe.h)

ingot_simulated_test(lossScaling end-to-end-test LossScaling.* Fp32Regions.TheFirstNorm*)
ingot_simulated_test(streaming end-to-end-test Streaming.Many* Draws.InValidation*)
ingot_simulated_test(LongStreaming end-to-end-test Streaming.*)
ingot_simulated_test(LongPrediction end-to-end-test RunningStatistics.* Draws.* Integers.*)
ingot_simulated_test(LongPrecision end-to-end-test Fp32Regions.* Precision.* Precisions/SkippedSteps.*)
ingot_simulated_test(LongVisionLayers end-to-end-test Vision.* BatchNorm.* LongVision.*)

ingot_test(budget-tests
  SOURCES budget_test.cpp cache_test.cpp transformer_test.cpp
  LIBRARIES Ingot::ingot nlohmann_json::nlohmann_json)
ingot_simulated_test(budget budget-tests Budget.TheTightest*)
ingot_simulated_test(LongBudget budget-tests Budget.* RecomputeRegions.* LongBudget.AGptInBf16)
ingot_simulated_test(LongTransformerLayer budget-tests TransformerLayer.*)

add_test(NAME LongTransformerLayer.MatchesPyTorchAtFullSize
  COMMAND python3 ${CMAKE_CURRENT_SOURCE_DIR}/full_size_reference.py $<TARGET_FILE:budget-tests>)
set_tests_properties(LongTransformerLayer.MatchesPyTorchAtFullSize PROPERTIES LABELS long)
ingot_simulated_test(resume end-to-end-test Resume.InTheSecondPass* Resume.FromTheCpu*)
ingot_simulated_test(LongRecurrent end-to-end-test Recurrent.*PyTorch* EmbeddingBag.*PyTorch*)

ingot_test(pretrained-tests
  SOURCES accuracy_test.cpp families_test.cpp pretrained_test.cpp
  LIBRARIES Ingot::ingot nlohmann_json::nlohmann_json)
ingot_simulated_test(LongPretrained pretrained-tests Cases/Import.* Folders.Adapters* Lora.*)
ingot_simulated_test(LongAccuracy pretrained-tests Accuracy.* LongAccuracy.*)
ingot_simulated_test(LongFamilies pretrained-tests Families.* LongFamilies.*)

ingot_test(function-tests
  SOURCES decoding_test.cpp named_functions_test.cpp
  LIBRARIES Ingot::ingot)
ingot_simulated_test(functions function-tests NamedFunctions.Assign* Slices.* AttentionWithAPast.*)
ingot_simulated_test(LongFunctions function-tests
  NamedFunctions.* StepShapes.* ForwardOnly.* Zoo/Decoding.* OwnDecoding.* LongOwnDecoding.Runs*)
ingot_simulated_test(LongDecodingOnHopper function-tests
  AttentionWithAPast.* Zoo/Decoding.*gpt_bf16 LongOwnDecoding.InFp8*)
if(INGOT_HAS_CUDA)
  set_tests_properties(simulated.LongDecodingOnHopper PROPERTIES
    ENVIRONMENT INGOT_SIM_COMPUTE_CAPABILITY=90)
endif()

ingot_test(weights-tests
  SOURCES frozen_weights_test.cpp nf4_test.cpp weight_copies_test.cpp
  LIBRARIES Ingot::ingot)
ingot_simulated_test(weights weights-tests WeightCopies.AreNever* FrozenWeights.AreRounded*)
ingot_simulated_test(LongNf4 weights-tests Nf4.* LongNf4.*Offload)
ingot_simulated_test(LongWeights weights-tests *FrozenWeights.* *WeightCopies.*)
