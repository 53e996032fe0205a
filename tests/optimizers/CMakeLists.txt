ingot_test(optimizer-tests
  SOURCES averages_test.cpp chunked_loss_test.cpp muon_test.cpp schedules_test.cpp sparse_rows_test.cpp
  LIBRARIES Ingot::ingot nlohmann_json::nlohmann_json)
ingot_simulated_test(optimizers optimizer-tests Muon.FollowsPyTorch SparseRows.LazyAdamFollows*)
ingot_simulated_test(LongOptimizers optimizer-tests *Muon.* Averages.* *SparseRows.* ChunkedLossPlan.*)

if(INGOT_HAS_MPI)
  target_sources(optimizer-tests PRIVATE ranks_test.cpp)
  target_link_libraries(optimizer-tests PRIVATE test-launch)
endif()
