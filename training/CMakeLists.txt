find_path(INGOT_PCRE2_INCLUDE pcre2.h REQUIRED)
find_library(INGOT_PCRE2 pcre2-8 REQUIRED)
find_path(INGOT_ZLIB_INCLUDE zlib.h REQUIRED)
find_library(INGOT_ZLIB z REQUIRED)
find_path(INGOT_ZSTD_INCLUDE zstd.h REQUIRED)
find_library(INGOT_ZSTD zstd REQUIRED)
find_path(INGOT_ZIP_INCLUDE zip.h REQUIRED)
find_library(INGOT_ZIP zip REQUIRED)

add_library(ingot-training STATIC)
add_library(Ingot::runtime ALIAS ingot-training)
ingot_sources(ingot-training . EXCEPT "^parquet/")
ingot_embed(report/report.css)
add_dependencies(ingot-training ingot-format)
target_include_directories(ingot-training PUBLIC include ${PROJECT_SOURCE_DIR}/include
  PRIVATE ${INGOT_PCRE2_INCLUDE} ${INGOT_UTF8PROC_INCLUDE} ${INGOT_ZLIB_INCLUDE} ${INGOT_ZSTD_INCLUDE}
    ${INGOT_ZIP_INCLUDE})
target_link_libraries(ingot-training PUBLIC ingot-runtime
  PRIVATE $<BUILD_INTERFACE:nlohmann_json::nlohmann_json> ingot-private
    ${INGOT_PCRE2} ${INGOT_UTF8PROC} ${INGOT_ZLIB} ${INGOT_ZSTD} ${INGOT_ZIP})

# Programs seek the module here, relative to their own folder.
file(RELATIVE_PATH module_folder ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR}/ingot/parquet)
set_source_files_properties(data/parquet_records.cpp PROPERTIES
  COMPILE_DEFINITIONS INGOT_MODULE_FOLDER="${module_folder}")
if(INGOT_HAS_PARQUET)
  add_library(ingot-parquet SHARED parquet/module.cpp)
  set_target_properties(ingot-parquet PROPERTIES CXX_VISIBILITY_PRESET hidden INSTALL_RPATH $ORIGIN
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/${module_folder})
  target_include_directories(ingot-parquet SYSTEM PRIVATE ${INGOT_ARROW_INCLUDE})
  target_link_libraries(ingot-parquet
    PRIVATE ingot-private nlohmann_json::nlohmann_json ${INGOT_LIBPARQUET} ${INGOT_LIBARROW})
  target_link_options(ingot-parquet INTERFACE LINKER:--no-as-needed)
  add_library(Ingot::parquet ALIAS ingot-parquet)
  # What links the library waits for the module, but its own files do not.
  add_library(ingot-parquet-first INTERFACE)
  add_dependencies(ingot-parquet-first ingot-parquet)
  target_link_libraries(ingot-training INTERFACE ingot-parquet-first)
endif()
