# Runs the conformance suite again, compiled for AArch64 and under qemu-user; see support/device.h.

# Clang is a cross compiler as it is. The sanitizers' libraries for AArch64 are not installed.
if(INGOT_SANITIZE OR NOT CMAKE_CXX_COMPILER_ID STREQUAL "Clang"
    OR NOT CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  return()
endif()

# The CPU device and what it calls, which need only the C++ library. The ceilings are here because
# they have code of their own for AArch64.
get_target_property(sources ingot-runtime SOURCES)
list(FILTER sources INCLUDE REGEX "^cpu/")
list(APPEND sources base/elements.cpp base/file.cpp base/machine.cpp base/types.cpp
  executor/ceilings.cpp profile/call_table.cpp profile/recorder.cpp program/feeds.cpp
  program/reader.cpp ranks/combine.cpp ranks/job.cpp ranks/no_mpi.cpp ranks/traffic.cpp
  ranks/world.cpp program/repeats.cpp)
list(TRANSFORM sources PREPEND ${PROJECT_SOURCE_DIR}/runtime/)

# Only `scripts/install long-aarch64` brings its libraries, so the first test below builds it.
add_executable(aarch64-runner EXCLUDE_FROM_ALL runner.cpp ${sources})
add_dependencies(aarch64-runner ingot-format)
set_target_properties(aarch64-runner PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR} EXPORT_COMPILE_COMMANDS OFF)
target_include_directories(aarch64-runner PRIVATE
  ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/runtime/include)
target_include_directories(aarch64-runner SYSTEM PRIVATE ${INGOT_GENERATED_DIR})
target_link_libraries(aarch64-runner PRIVATE fmt::fmt-header-only)
target_compile_options(aarch64-runner PRIVATE --target=aarch64-linux-gnu -ffunction-sections)
target_link_options(aarch64-runner PRIVATE --target=aarch64-linux-gnu LINKER:--gc-sections)
ingot_precompile(aarch64-runner)

# Every build compiles it for this machine, so that it cannot break unseen.
add_library(aarch64-runner-here OBJECT runner.cpp)
target_link_libraries(aarch64-runner-here PRIVATE Ingot::runtime ingot-private)

set(open_device _ZN5ingot3cpu10openDeviceERKNS_6format7ProgramEiRKNS_5WorldE)
add_library(emulated-device OBJECT emulated_device.cpp)
target_link_libraries(emulated-device PRIVATE Ingot::ingot ingot-private)
target_compile_definitions(emulated-device PRIVATE INGOT_OPEN_DEVICE="${open_device}"
  INGOT_AARCH64_RUNNER="${CMAKE_CURRENT_BINARY_DIR}/aarch64-runner")
target_compile_options(emulated-device PRIVATE -O0)
target_link_options(emulated-device INTERFACE LINKER:--wrap=${open_device})
target_link_libraries(conformance-tests PRIVATE emulated-device)

add_test(NAME aarch64.BuildsTheRunner
  COMMAND ${CMAKE_COMMAND} --build ${PROJECT_BINARY_DIR} --target aarch64-runner)
set_tests_properties(aarch64.BuildsTheRunner PROPERTIES LABELS long FIXTURES_SETUP aarch64-runner)

function(ingot_emulated_test name filter)
  add_test(NAME aarch64.${name} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}/tests
    COMMAND ${CMAKE_COMMAND} -E env INGOT_TEST_DEVICE=aarch64 $<TARGET_FILE:conformance-tests>
      --gtest_filter=${filter})
  set_tests_properties(aarch64.${name} PROPERTIES LABELS long FIXTURES_REQUIRED aarch64-runner
    FAIL_REGULAR_EXPRESSION "Running 0 tests")
endfunction()

# The runner is one rank. Of the many long cases, it takes the zoo against the interpreter and ten
# more random graphs of each kind.
ingot_emulated_test(LongConformance
  -*Ranks*:*Parallel.*:*RandomHints*:LongTensorKernels.*:LongZoo/*:LongSeeds/*:LongImages/*:*Rounding.*)
ingot_emulated_test(LongZoo LongZoo/*Interpreter*)
ingot_emulated_test(LongRandomGraphs LongSeeds/RandomGraph.*/?:LongImages/RandomGraph.*/?)
