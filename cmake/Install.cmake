# What `cmake --install` and CPack put in place. There are four components:
#   runtime   Ingot::runtime and ingot-run
#   compiler  Ingot::ingot, Ingot::compiler, ingot and ingot-opt
#   parquet   Ingot::parquet, with Apache Arrow; in no Debian package
#   bundled   MLIR, LLVM, lld and their libraries; installed only on request, and into the tarball

include(CMakePackageConfigHelpers)

set(INGOT_ARCHIVE_DIR ${CMAKE_INSTALL_LIBDIR}/ingot)
# Laid out as LLVM is, with bin/ and lib/, so that its files still find each other.
set(INGOT_BUNDLE_DIR ${INGOT_ARCHIVE_DIR}/bundled)
# The dialect's headers have paths such as "ir/ops.h", which only Ingot::compiler may expose.
set(INGOT_DIALECT_DIR ${INGOT_ARCHIVE_DIR}/include)
set(config_dir ${CMAKE_INSTALL_LIBDIR}/cmake/Ingot)

# Appends <target>, if it is a static library, and all those that it links to <list>.
function(ingot_collect_archives list target)
  if(NOT TARGET ${target})
    return()
  endif()
  get_target_property(type ${target} TYPE)
  get_target_property(imported ${target} IMPORTED)
  get_target_property(original ${target} ALIASED_TARGET)
  if(original)
    set(target ${original})
  endif()
  if(imported OR NOT type STREQUAL "STATIC_LIBRARY" OR target IN_LIST ${list})
    return()
  endif()
  list(APPEND ${list} ${target})
  get_target_property(libraries ${target} LINK_LIBRARIES)
  foreach(library IN LISTS libraries)
    ingot_collect_archives(${list} ${library})
  endforeach()
  return(PROPAGATE ${list})
endfunction()

# Sets <variable> to a shared library's path under the name that programs load it by, which exists
# without its development package.
function(ingot_loaded_path variable library)
  execute_process(COMMAND ${CMAKE_OBJDUMP} -p ${library} OUTPUT_VARIABLE headers)
  if(headers MATCHES "SONAME +([^\n]+)")
    cmake_path(REPLACE_FILENAME library ${CMAKE_MATCH_1})
  endif()
  set(${variable} ${library} PARENT_SCOPE)
endfunction()

function(ingot_install_tools component)
  if(INGOT_BUILD_TOOLS)
    file(RELATIVE_PATH bundle ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR}/ingot/bundled)
    set_target_properties(${ARGN} PROPERTIES
      INSTALL_RPATH "$ORIGIN/${bundle}/lib" INSTALL_RPATH_USE_LINK_PATH ON)
    install(TARGETS ${ARGN} COMPONENT ${component})
  endif()
endfunction()

ingot_collect_archives(INGOT_RUNTIME_ARCHIVES Ingot::runtime)
get_target_property(fmt_library fmt::fmt LOCATION)
foreach(library ${fmt_library} ${INGOT_PCRE2} ${INGOT_UTF8PROC} ${INGOT_ZLIB} ${INGOT_ZSTD}
    ${INGOT_ZIP})
  ingot_loaded_path(loaded ${library})
  list(APPEND INGOT_RUNTIME_LIBRARIES ${loaded})
endforeach()
install(TARGETS ${INGOT_RUNTIME_ARCHIVES} DESTINATION ${INGOT_ARCHIVE_DIR} COMPONENT runtime)
install(DIRECTORY runtime/include/ training/include/ TYPE INCLUDE COMPONENT runtime)
install(FILES include/ingot/runtime.h DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/ingot COMPONENT runtime)
install(DIRECTORY docs examples TYPE DOC COMPONENT runtime)
ingot_install_tools(runtime ingot-run)

if(INGOT_HAS_PARQUET)
  set(module_dir ${INGOT_ARCHIVE_DIR}/parquet)
  install(TARGETS ingot-parquet DESTINATION ${module_dir} COMPONENT parquet)
  install(FILES ${INGOT_ARROW_FILES} DESTINATION ${module_dir} COMPONENT parquet)
endif()

if(INGOT_BUILD_COMPILER)
  ingot_collect_archives(INGOT_COMPILER_ARCHIVES Ingot::ingot)
  list(REMOVE_ITEM INGOT_COMPILER_ARCHIVES ${INGOT_RUNTIME_ARCHIVES})
  ingot_loaded_path(mlir ${INGOT_LIBMLIR})
  ingot_loaded_path(llvm ${INGOT_LIBLLVM})
  set(INGOT_COMPILER_LIBRARIES ${mlir} ${llvm})
  install(TARGETS ${INGOT_COMPILER_ARCHIVES} DESTINATION ${INGOT_ARCHIVE_DIR} COMPONENT compiler)
  install(DIRECTORY frontend/include/ importer/include/ models/include/ TYPE INCLUDE
    COMPONENT compiler)
  install(FILES ${INGOT_MODEL_HEADERS} DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/ingot/models
    COMPONENT compiler)
  install(FILES include/ingot/ingot.h include/ingot/functional.h
    DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/ingot COMPONENT compiler)
  install(DIRECTORY frontend/compiler/ ir ${INGOT_GENERATED_DIR}/ir DESTINATION ${INGOT_DIALECT_DIR}
    COMPONENT compiler FILES_MATCHING PATTERN *.h PATTERN *.h.inc PATTERN precompiled.h EXCLUDE)
  install(FILES passes/custom_pass.h DESTINATION ${INGOT_DIALECT_DIR}/passes COMPONENT compiler)
  ingot_install_tools(compiler ingot ingot-opt)
endif()

configure_package_config_file(cmake/IngotConfig.cmake.in IngotConfig.cmake
  INSTALL_DESTINATION ${config_dir} NO_SET_AND_CHECK_MACRO NO_CHECK_REQUIRED_COMPONENTS_MACRO
  PATH_VARS CMAKE_INSTALL_INCLUDEDIR INGOT_ARCHIVE_DIR INGOT_BUNDLE_DIR INGOT_DIALECT_DIR)
write_basic_package_version_file(IngotConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/IngotConfig.cmake ${PROJECT_BINARY_DIR}/IngotConfigVersion.cmake
  DESTINATION ${config_dir} COMPONENT runtime)

configure_file(cmake/Bundle.cmake.in Bundle.cmake @ONLY)
install(SCRIPT ${PROJECT_BINARY_DIR}/Bundle.cmake COMPONENT bundled EXCLUDE_FROM_ALL)

if(PROJECT_IS_TOP_LEVEL)
  include(cmake/Packages.cmake)
endif()
