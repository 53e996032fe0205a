# Jobs across hosts that are network namespaces, and the estimates of their steps.

# ingot_cluster_test(<name> <script> <argument>...). hosts.py has the status of a skipped test.
function(ingot_cluster_test name script)
  add_test(NAME ${name}
    COMMAND python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/${script} $<TARGET_FILE:ingot> ${ARGN})
  set_tests_properties(${name} PROPERTIES LABELS long SKIP_RETURN_CODE 77 RUN_SERIAL TRUE)
endfunction()

if(INGOT_HAS_MPI)
  foreach(layout zero nodes pipeline)
    ingot_cluster_test(LongCluster.SurvivesACutLink/${layout} across_hosts.py ${layout})
  endforeach()
  ingot_cluster_test(LongEstimates.MatchStepsOnCpuRanks measured_steps.py)
endif()
if(INGOT_HAS_CUDA)
  ingot_cluster_test(LongEstimates.MatchPublishedSteps published_steps.py)
endif()
