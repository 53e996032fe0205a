# Apache Arrow is optional. Only the Parquet module links it, and is loaded at run time.

option(INGOT_PARQUET "Build the Parquet module if Apache Arrow is there" ON)
set(INGOT_HAS_PARQUET OFF)
if(NOT INGOT_PARQUET)
  return()
endif()

# That of `scripts/install build`. INGOT_ARROW may name the folder of another pyarrow.
set(INGOT_ARROW ${INGOT_DEVELOPMENT_CACHE}/arrow/packages/pyarrow CACHE PATH "pyarrow's folder")
set(INGOT_ARROW_INCLUDE ${INGOT_ARROW}/include)
file(GLOB INGOT_LIBARROW ${INGOT_ARROW}/libarrow.so.*)
file(GLOB INGOT_LIBPARQUET ${INGOT_ARROW}/libparquet.so.*)
file(GLOB licences ${INGOT_ARROW}-*.dist-info/licenses/*.txt)
if(INGOT_LIBARROW AND INGOT_LIBPARQUET)
  set(INGOT_HAS_PARQUET ON)
  set(INGOT_ARROW_FILES ${INGOT_LIBARROW} ${INGOT_LIBPARQUET} ${licences})
else()
  message(STATUS "Building without Parquet: there is no Apache Arrow in ${INGOT_ARROW}")
endif()
