# Each example is also a test: one that trains exits with a failure unless its model learns.

# ingot_example(<name> <source> [<argument of its test>...] [WITH <command that runs it>...])
function(ingot_example name source)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "" WITH)
  add_executable(example-${name} ${source})
  set_target_properties(example-${name} PROPERTIES
    OUTPUT_NAME ${name} RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR} LINKER_LANGUAGE CXX)
  target_link_libraries(example-${name} PRIVATE Ingot::ingot)
  add_test(NAME Examples.${name}
    COMMAND ${arg_WITH} $<TARGET_FILE:example-${name}> ${arg_UNPARSED_ARGUMENTS})
endfunction()

set(text ${PROJECT_SOURCE_DIR}/docs/api.md)
ingot_example(mlp mlp.cpp)
ingot_example(language_model language_model.cpp ${text})
ingot_example(projectile projectile.cpp)
ingot_example(lowering lowering.cpp lowering-dumps)

# The tests of these also hold their first losses against PyTorch's.
foreach(name cart_pole distillation gradient_penalty heat_equation state_space)
  ingot_example(${name} ${name}.cpp WITH python3 ${PROJECT_SOURCE_DIR}/tests/language/run_example.py)
endforeach()

find_package(ZLIB REQUIRED)
ingot_example(fashion_mnist fashion_mnist.cpp)
target_link_libraries(example-fashion_mnist PRIVATE ZLIB::ZLIB)
set_tests_properties(Examples.fashion_mnist PROPERTIES LABELS long)

ingot_example(custom_pass custom_pass.cpp)
target_link_libraries(example-custom_pass PRIVATE Ingot::compiler)
ingot_use_mlir(example-custom_pass) # For its precompiled header alone.

# C trains a program that C++ has compiled, and needs only the runtime.
ingot_example(c_model c/model.cpp curve.ingot)
add_executable(example-c_train c/train.c)
set_target_properties(example-c_train PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF
  OUTPUT_NAME c_train RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
target_compile_options(example-c_train PRIVATE -Wpedantic -Werror)
target_link_libraries(example-c_train PRIVATE Ingot::runtime)
add_test(NAME Examples.c_train COMMAND example-c_train curve.ingot curve-checkpoint)
set_tests_properties(Examples.c_model PROPERTIES FIXTURES_SETUP curve)
set_tests_properties(Examples.c_train PROPERTIES FIXTURES_REQUIRED curve)

# The public headers, and the libraries' ABI, must also serve code that g++ compiles.
find_program(INGOT_GXX g++ REQUIRED)
set(includes $<TARGET_PROPERTY:example-projectile,INCLUDE_DIRECTORIES>)
add_custom_command(OUTPUT projectile_gxx.o
  COMMAND ${INGOT_GXX} -std=c++20 -fPIC -Wall -Werror "-I$<JOIN:${includes},;-I>"
    -MD -MF projectile_gxx.d -c ${CMAKE_CURRENT_SOURCE_DIR}/projectile.cpp -o projectile_gxx.o
  DEPENDS projectile.cpp DEPFILE projectile_gxx.d COMMAND_EXPAND_LISTS VERBATIM)
ingot_example(projectile_gxx ${CMAKE_CURRENT_BINARY_DIR}/projectile_gxx.o)
