# Compiler settings and third-party libraries that every part of Ingot shares.

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

# Options are designated initialisers, which leave fields out on purpose.
if(PROJECT_IS_TOP_LEVEL)
  add_compile_options(-Wall -Wextra -Wno-unused-parameter -Wno-missing-field-initializers)
endif()
# The reference interpreter must round every operation, as the kernels do.
add_compile_options(-ffp-contract=off)

if(INGOT_SANITIZE)
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=address,undefined)
endif()

find_program(INGOT_CCACHE ccache)
if(PROJECT_IS_TOP_LEVEL AND INGOT_CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  # Without this sloppiness ccache passes over every file that uses a precompiled header.
  # Outside its depend mode it takes two such headers that differ in a comment for the same.
  set(CMAKE_CXX_COMPILER_LAUNCHER
    ${CMAKE_COMMAND} -E env CCACHE_SLOPPINESS=pch_defines,time_macros CCACHE_DEPEND=1
    ${INGOT_CCACHE})
endif()
if(CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
  add_compile_options("SHELL:-Xclang -fno-pch-timestamp")
endif()

# CMake would make a precompiled header a system header, which hides our own from the linter.
set(CMAKE_PCH_PROLOGUE "")

# ingot_precompile(<target> [<header>...]) precompiles the standard library and fmt, and the headers.
function(ingot_precompile target)
  target_precompile_headers(${target} PRIVATE ${PROJECT_SOURCE_DIR}/cmake/standard_headers.h ${ARGN})
endfunction()

# Where scripts/install puts what Debian lacks.
set(cache $ENV{XDG_CACHE_HOME})
if(NOT cache)
  set(cache $ENV{HOME}/.cache)
endif()
set(INGOT_DEVELOPMENT_CACHE ${cache}/ingot-dev)

find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)

# Private headers are included by their path from the root: "ir/dialect.h". Generated ones mirror
# that tree under generated/.
set(INGOT_GENERATED_DIR ${PROJECT_BINARY_DIR}/generated)
add_library(ingot-private INTERFACE)
target_include_directories(ingot-private INTERFACE ${PROJECT_SOURCE_DIR})
target_include_directories(ingot-private SYSTEM INTERFACE ${INGOT_GENERATED_DIR})
target_link_libraries(ingot-private INTERFACE fmt::fmt)

# Every target that sees the private headers waits for the check of who includes what.
add_custom_target(ingot-layers COMMAND ${CMAKE_COMMAND} -P cmake/Layers.cmake
  WORKING_DIRECTORY ${PROJECT_SOURCE_DIR} COMMENT "Checking the layers")
add_dependencies(ingot-private ingot-layers)

# ingot_sources(<target> <folder>... [EXCEPT <regex>]) gives a target every .cpp file in and below
# the folders, so that a new file needs no entry in a list.
function(ingot_sources target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" EXCEPT "")
  list(TRANSFORM arg_UNPARSED_ARGUMENTS APPEND /*.cpp OUTPUT_VARIABLE patterns)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} ${patterns})
  if(arg_EXCEPT)
    list(FILTER sources EXCLUDE REGEX ${arg_EXCEPT})
  endif()
  target_sources(${target} PRIVATE ${sources})
endfunction()

# ingot_embed(<file>...) makes each file's text a string literal, for C++ to include by its path
# from the root with ".inc" added: "codegen/cuda/source/prelude.cu.inc".
function(ingot_embed)
  foreach(file ${ARGN})
    cmake_path(ABSOLUTE_PATH file)
    cmake_path(RELATIVE_PATH file BASE_DIRECTORY ${PROJECT_SOURCE_DIR} OUTPUT_VARIABLE path)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
    file(READ ${file} text)
    file(CONFIGURE OUTPUT ${INGOT_GENERATED_DIR}/${path}.inc CONTENT "R\"text(@text@)text\"\n" @ONLY)
  endforeach()
endfunction()
