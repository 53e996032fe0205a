# Each is a case of check.sh.
function(ingot_install_test name case)
  add_test(NAME ${name}
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check.sh ${case} ${PROJECT_BINARY_DIR})
  if(name MATCHES "^Long")
    set_tests_properties(${name} PROPERTIES LABELS long TIMEOUT 3600)
  endif()
endfunction()

# g++ cannot link what clang's sanitizers have compiled.
if(INGOT_INSTALL AND NOT INGOT_SANITIZE)
  ingot_install_test(Installation.ServesAProjectBuiltWithGxx installed)
  ingot_install_test(LongInstallation.ServesAPassOfTheUsers compiler)
  ingot_install_test(LongInstallation.TheTarballWorksWhereverItIsUnpacked tarball)
  ingot_install_test(LongInstallation.TheDebianPackagesSplitAtTheCompiler debian)
  ingot_install_test(LongInstallation.TheRuntimeBuildsWithoutLlvm runtime)
  ingot_install_test(LongInstallation.FetchContentBuildsItWithGxx fetched)
endif()

# Not built here, but the linter needs their flags.
add_library(install-project OBJECT EXCLUDE_FROM_ALL project/define.cpp project/fit.cpp)
target_link_libraries(install-project PRIVATE Ingot::ingot)
