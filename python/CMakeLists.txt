# The package `ingot`. The build leaves it in python/ of the build folder, and pip in a wheel.

if(NOT SKBUILD)
  # That of `scripts/install test`.
  set(environment ${INGOT_DEVELOPMENT_CACHE}/python)
  set(INGOT_PYTHON ${environment}/bin/python CACHE FILEPATH "A Python that has nanobind")
  set(Python_EXECUTABLE ${INGOT_PYTHON})
  execute_process(COMMAND ${INGOT_PYTHON} -m nanobind --cmake_dir
    OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  if(nanobind_ROOT)
    find_package(Python 3.11 QUIET COMPONENTS Interpreter Development.Module)
  endif()
  if(NOT Python_FOUND)
    message(STATUS "Building without Python: ${INGOT_PYTHON} lacks nanobind, or its headers")
    return()
  endif()
endif()
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind CONFIG REQUIRED)

# With nanobind's own code in a package apart, one build serves every Python from 3.11 on.
nanobind_add_module(ingot-python BACKEND_MODULE nanobind_backend BACKEND_PYPI nanobind_backend
  STABLE_ABI_VERSION 3.11 NB_DOMAIN ingot NB_SUPPRESS_WARNINGS NOMINSIZE)
ingot_sources(ingot-python binding)
set(package ${CMAKE_CURRENT_BINARY_DIR}/ingot)
set_target_properties(ingot-python PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package})
set_source_files_properties(binding/module.cpp PROPERTIES
  COMPILE_DEFINITIONS INGOT_VERSION="${PROJECT_VERSION}")
target_link_libraries(ingot-python PRIVATE Ingot::ingot ingot-private)
# Ingot's libraries hold inline code of LLVM's, which must not meet that of JAX's or Triton's LLVM.
target_link_options(ingot-python PRIVATE LINKER:--exclude-libs,ALL)
# A RUNPATH would hide the interpreter's own search path. Under conda the system's libstdc++ would
# then be loaded first, and be too old for a later `import torch`.
target_link_options(ingot-python PRIVATE LINKER:--disable-new-dtags)
add_dependencies(ingot-python ingot ingot-run)

if(SKBUILD)
  install(TARGETS ingot-python DESTINATION . COMPONENT python)
  install(TARGETS ingot ingot-run COMPONENT python)
  install(SCRIPT RenameLibraries.cmake COMPONENT python)
else()
  file(MAKE_DIRECTORY ${package})
  file(GLOB sources CONFIGURE_DEPENDS ingot/*.py ingot/*.pyi ingot/py.typed)
  foreach(source ${sources} ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
    cmake_path(GET source FILENAME name)
    file(CREATE_LINK ${source} ${package}/${name} SYMBOLIC)
  endforeach()
endif()
