# MLIR and LLVM, linked as their two shared libraries, behind one precompiled header.

set(INGOT_LLVM_ROOT /usr/lib/llvm-22 CACHE PATH "Where LLVM 22, MLIR and lld are installed")
find_program(INGOT_TBLGEN mlir-tblgen PATHS ${INGOT_LLVM_ROOT}/bin NO_DEFAULT_PATH REQUIRED)
find_program(INGOT_LLD ld.lld PATHS ${INGOT_LLVM_ROOT}/bin NO_DEFAULT_PATH REQUIRED)
find_library(INGOT_LIBMLIR MLIR PATHS ${INGOT_LLVM_ROOT}/lib NO_DEFAULT_PATH REQUIRED)
find_library(INGOT_LIBLLVM LLVM PATHS ${INGOT_LLVM_ROOT}/lib NO_DEFAULT_PATH REQUIRED)

add_library(ingot-mlir INTERFACE)
target_include_directories(ingot-mlir SYSTEM INTERFACE ${INGOT_LLVM_ROOT}/include)
target_link_libraries(ingot-mlir INTERFACE ingot-private ${INGOT_LIBMLIR} ${INGOT_LIBLLVM})

# ingot_tablegen(<list> <file.td> <output> <flag>...) appends a generated file to <list>.
function(ingot_tablegen list source output)
  cmake_path(RELATIVE_PATH CMAKE_CURRENT_SOURCE_DIR BASE_DIRECTORY ${PROJECT_SOURCE_DIR}
    OUTPUT_VARIABLE folder)
  set(output ${INGOT_GENERATED_DIR}/${folder}/${output})
  cmake_path(GET output PARENT_PATH parent)
  file(MAKE_DIRECTORY ${parent})
  add_custom_command(OUTPUT ${output}
    COMMAND ${INGOT_TBLGEN} ${ARGN} -I ${INGOT_LLVM_ROOT}/include -I ${PROJECT_SOURCE_DIR}
      ${CMAKE_CURRENT_SOURCE_DIR}/${source} -o ${output} -d ${output}.d --write-if-changed
    DEPENDS ${source} DEPFILE ${output}.d)
  set(${list} ${${list}} ${output} PARENT_SCOPE)
endfunction()

# Gives a target MLIR and the precompiled header that ingot-ir builds. Its compiler flags must be
# those of ingot-ir.
function(ingot_use_mlir target)
  target_link_libraries(${target} PRIVATE ingot-mlir)
  target_precompile_headers(${target} REUSE_FROM ingot-ir)
  # CMake would compile an executable with -fPIE, which the header's -fPIC does not match.
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE OFF)
  target_compile_options(${target} PRIVATE -fPIC)
endfunction()
