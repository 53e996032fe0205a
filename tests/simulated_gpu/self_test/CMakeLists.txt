ingot_test(simulated-gpu-tests
  SOURCES
    arithmetic_test.cpp
    driver_test.cpp
    fault_test.cpp
    gpu.cpp
    stream_test.cpp
    warp_test.cpp
  LIBRARIES simulated-driver ${INGOT_NVRTC} Threads::Threads)
# An RPATH, unlike a RUNPATH, wins over a real driver on LD_LIBRARY_PATH.
target_link_options(simulated-gpu-tests PRIVATE LINKER:--disable-new-dtags)
