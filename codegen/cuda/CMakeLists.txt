# ingot_embed_cuda(<file.cu>...) makes each file's text a string literal, for C++ to include by its
# path from the root with ".inc" added: "codegen/cuda/prelude.cu.inc".
function(ingot_embed_cuda)
  foreach(file ${ARGN})
    cmake_path(ABSOLUTE_PATH file)
    cmake_path(RELATIVE_PATH file BASE_DIRECTORY ${PROJECT_SOURCE_DIR} OUTPUT_VARIABLE path)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
    file(READ ${file} text)
    file(CONFIGURE OUTPUT ${INGOT_GENERATED_DIR}/${path}.inc CONTENT "R\"cuda(@text@)cuda\"\n" @ONLY)
  endforeach()
endfunction()

ingot_embed_cuda(prelude.cu)
