ingot_test(timetable-tests SOURCES timetable_test.cpp LIBRARIES Ingot::runtime)
if(NOT INGOT_HAS_MPI)
  return()
endif()

ingot_test(pipeline-tests
  SOURCES bits_test.cpp features_test.cpp programs_test.cpp random_models_test.cpp
  LIBRARIES Ingot::ingot test-launch)
if(INGOT_HAS_NCCL)
  ingot_simulated_test(Pipelines pipeline-tests Pipeline.TwoShapes*)
  ingot_simulated_test(LongPipelines pipeline-tests Pipeline.* LongPipeline.*)
  foreach(model gpt t5 unet imported)
    ingot_simulated_test(LongPipelineBits.${model} pipeline-tests LongStages/*/${model}*)
  endforeach()
endif()
