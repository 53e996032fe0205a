find_package(GTest REQUIRED)
include(GoogleTest)

# Tests keep compiled programs in the build folder, never in the user's cache. CTest reads the file
# before it runs any test, and the library does the same for a test program that is run by hand.
set(cache ${PROJECT_BINARY_DIR}/cache)
file(CONFIGURE OUTPUT cache.cmake CONTENT [[set(ENV{INGOT_CACHE_DIR} "@cache@")]] @ONLY)
add_library(cache-in-build OBJECT support/cache_in_build.cpp)
target_compile_definitions(cache-in-build PRIVATE INGOT_TEST_CACHE="${cache}")
target_link_libraries(cache-in-build PRIVATE ingot-private GTest::gmock)

# The kernels under test are compiled at run time, so optimising a test only slows the build.
target_compile_options(cache-in-build PRIVATE -O0 -fPIE)
set_target_properties(cache-in-build PROPERTIES POSITION_INDEPENDENT_CODE OFF)
target_precompile_headers(cache-in-build PRIVATE support/precompiled.h)

# Gives a test that precompiled header and its flags, unless the test has chosen another header.
function(ingot_finish_test name)
  get_target_property(shared ${name} PRECOMPILE_HEADERS_REUSE_FROM)
  get_target_property(own ${name} PRECOMPILE_HEADERS)
  if(NOT shared)
    target_compile_options(${name} PRIVATE -O0)
  endif()
  if(NOT shared AND NOT own)
    target_precompile_headers(${name} REUSE_FROM cache-in-build)
  endif()
endfunction()

# ingot_test(<name> SOURCES <file>... LIBRARIES <target>...) adds a GoogleTest program. Suites whose
# names start with "Long" get the label "long".
function(ingot_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES")
  add_executable(${name} ${arg_SOURCES})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  cmake_language(EVAL CODE "cmake_language(DEFER CALL ingot_finish_test ${name})")
  target_link_libraries(${name} PRIVATE ${arg_LIBRARIES} ingot-private cache-in-build
    GTest::gmock_main)
  gtest_discover_tests(${name} TEST_FILTER "-Long*" WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}/tests
    DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES)
  gtest_discover_tests(${name} TEST_FILTER "Long*" WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}/tests
    DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES PROPERTIES LABELS long)
endfunction()

# ingot_simulated_test(<name> <program> <pattern>...) runs those tests of a GoogleTest program again,
# on the simulated GPU; see support/device.h. A name that starts with "Long" gets the label "long".
function(ingot_simulated_test name program)
  if(NOT INGOT_HAS_CUDA)
    return()
  endif()
  add_dependencies(${program} simulated-driver simulated-cublaslt)
  if(INGOT_HAS_NCCL)
    add_dependencies(${program} simulated-nccl)
  endif()
  list(JOIN ARGN : filter)
  add_test(NAME simulated.${name} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}/tests
    COMMAND ${CMAKE_COMMAND} -E env INGOT_TEST_DEVICE=cuda
      LD_LIBRARY_PATH=${PROJECT_BINARY_DIR}/simulated-gpu
      $<TARGET_FILE:${program}> --gtest_filter=${filter})
  set_tests_properties(simulated.${name} PROPERTIES FAIL_REGULAR_EXPRESSION "Running 0 tests")
  if(name MATCHES "^Long")
    set_tests_properties(simulated.${name} PROPERTIES LABELS long)
  endif()
endfunction()

find_program(INGOT_LIT lit PATHS ${INGOT_LLVM_ROOT}/bin NO_DEFAULT_PATH REQUIRED)

# ingot_lit_test(<name>) adds a test that runs the RUN lines of this folder's .mlir files.
function(ingot_lit_test name)
  add_test(NAME lit.${name} COMMAND ${INGOT_LIT} --verbose ${CMAKE_CURRENT_SOURCE_DIR}
    --param build=${PROJECT_BINARY_DIR} --param llvm=${INGOT_LLVM_ROOT})
endfunction()

if(INGOT_HAS_CUDA)
  add_subdirectory(gpu_check)
endif()
foreach(part simulated_gpu runtime chat fuzz ir passes codegen cudnn conformance fp8 aarch64 frontend
    functional language importer python ranks pipelines optimizers offload debug tools layout end_to_end manual
    install published model_suite opinfo cluster)
  if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/${part}/CMakeLists.txt)
    add_subdirectory(${part})
  endif()
endforeach()

# In every folder, since `scripts/test` may start CTest in one of them.
get_directory_property(folders SUBDIRECTORIES)
foreach(folder ${folders} ${PROJECT_SOURCE_DIR}/examples)
  set_property(DIRECTORY ${folder} APPEND PROPERTY TEST_INCLUDE_FILES
    ${CMAKE_CURRENT_BINARY_DIR}/cache.cmake)
endforeach()
