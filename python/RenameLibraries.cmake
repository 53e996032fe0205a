# Gives the libraries in a wheel names of their own. A process loads one library of each name, so
# otherwise another package would get Ingot's LLVM or zlib in place of its own, or Ingot theirs.
cmake_minimum_required(VERSION 3.25)

find_program(patchelf patchelf REQUIRED)
function(patch)
  execute_process(COMMAND ${patchelf} ${ARGN} COMMAND_ERROR_IS_FATAL ANY)
endfunction()

set(package ${CMAKE_INSTALL_PREFIX})
set(bundle ${package}/lib/ingot/bundled)
file(GLOB names RELATIVE ${bundle}/lib ${bundle}/lib/*)
set(replacements)
foreach(name IN LISTS names)
  string(REPLACE .so -ingot.so own ${name})
  file(RENAME ${bundle}/lib/${name} ${bundle}/lib/${own})
  patch(--set-soname ${own} ${bundle}/lib/${own})
  list(APPEND replacements --replace-needed ${name} ${own})
endforeach()

file(GLOB ours ${package}/_core.*.so ${package}/bin/* ${package}/lib/ingot/parquet/libingot*.so)
foreach(file IN LISTS ours)
  cmake_path(GET file PARENT_PATH folder)
  file(RELATIVE_PATH libraries ${folder} ${bundle}/lib)
  # No RUNPATH; CMakeLists.txt says why.
  patch(--force-rpath --set-rpath "$ORIGIN/${libraries}:$ORIGIN" ${file})
endforeach()
file(GLOB bundled ${bundle}/lib/* ${bundle}/bin/*)
foreach(file IN LISTS ours bundled)
  patch(${replacements} ${file})
endforeach()
