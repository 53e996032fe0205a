# Open MPI is optional. Its header is needed to build for several ranks; the library is loaded at run
# time, and only under a launcher.

option(INGOT_MPI "Build for several ranks if Open MPI is there" ON)
set(INGOT_HAS_MPI OFF)
if(NOT INGOT_MPI)
  return()
endif()

# Only Open MPI has this header beside mpi.h. Other implementations have another binary interface.
find_path(INGOT_MPI_INCLUDE mpi_portable_platform.h
  HINTS ENV MPI_HOME /usr/lib/${CMAKE_LIBRARY_ARCHITECTURE}/openmpi PATH_SUFFIXES include openmpi)
if(NOT INGOT_MPI_INCLUDE)
  message(STATUS "Building for one rank only: there is no Open MPI")
  return()
endif()

set(INGOT_HAS_MPI ON)
add_library(ingot-mpi-headers INTERFACE)
target_include_directories(ingot-mpi-headers SYSTEM INTERFACE ${INGOT_MPI_INCLUDE})
target_compile_definitions(ingot-mpi-headers INTERFACE OMPI_SKIP_MPICXX)
