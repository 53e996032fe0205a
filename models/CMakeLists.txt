# A family's public header, NAME/NAME.h, is <ingot/models/NAME.h>.
set(public_folders ${CMAKE_CURRENT_SOURCE_DIR}/include ${INGOT_GENERATED_DIR}/include)
file(MAKE_DIRECTORY ${INGOT_GENERATED_DIR}/include/ingot/models)
file(GLOB headers CONFIGURE_DEPENDS */*.h)
foreach(header IN LISTS headers)
  cmake_path(GET header STEM name)
  if(header MATCHES "/${name}/${name}.h$" AND NOT name STREQUAL "family")
    file(CREATE_LINK ${header} ${INGOT_GENERATED_DIR}/include/ingot/models/${name}.h SYMBOLIC)
    list(APPEND INGOT_MODEL_HEADERS ${header})
  endif()
endforeach()
set(INGOT_MODEL_HEADERS ${INGOT_MODEL_HEADERS} PARENT_SCOPE)

# Reading and writing Hugging Face folders belongs to Ingot::runtime. It sees the configurations in
# the public headers, and calls nothing of the frontend.
file(GLOB tables CONFIGURE_DEPENDS pretrained.cpp family/settings.cpp */huggingface*.cpp)
target_sources(ingot-training PRIVATE ${tables})
set_source_files_properties(${tables} TARGET_DIRECTORY ingot-training PROPERTIES
  INCLUDE_DIRECTORIES "${public_folders};${PROJECT_SOURCE_DIR}/frontend/include")
if(NOT INGOT_BUILD_COMPILER)
  return()
endif()

add_library(ingot-models STATIC)
add_library(Ingot::ingot ALIAS ingot-models)
ingot_sources(ingot-models . EXCEPT "(pretrained|family/settings|/huggingface[a-z_]*)\\.cpp$")
target_include_directories(ingot-models PUBLIC ${public_folders})
target_link_libraries(ingot-models PUBLIC ingot-importer PRIVATE ingot-private)
ingot_precompile(ingot-models)
target_compile_options(ingot-models PRIVATE -fmacro-prefix-map=${PROJECT_SOURCE_DIR}/=)
