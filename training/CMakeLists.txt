find_path(INGOT_PCRE2_INCLUDE pcre2.h REQUIRED)
find_library(INGOT_PCRE2 pcre2-8 REQUIRED)
find_path(INGOT_ZLIB_INCLUDE zlib.h REQUIRED)
find_library(INGOT_ZLIB z REQUIRED)
find_path(INGOT_ZSTD_INCLUDE zstd.h REQUIRED)
find_library(INGOT_ZSTD zstd REQUIRED)

add_library(ingot-training STATIC)
add_library(Ingot::runtime ALIAS ingot-training)
ingot_sources(ingot-training .)
ingot_embed(report/report.css)
add_dependencies(ingot-training ingot-format)
target_include_directories(ingot-training PUBLIC include ${PROJECT_SOURCE_DIR}/include
  PRIVATE ${INGOT_PCRE2_INCLUDE} ${INGOT_UTF8PROC_INCLUDE} ${INGOT_ZLIB_INCLUDE} ${INGOT_ZSTD_INCLUDE})
target_link_libraries(ingot-training PUBLIC ingot-runtime
  PRIVATE $<BUILD_INTERFACE:nlohmann_json::nlohmann_json> ingot-private
    ${INGOT_PCRE2} ${INGOT_UTF8PROC} ${INGOT_ZLIB} ${INGOT_ZSTD})
