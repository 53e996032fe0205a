set(python python3 -B)
add_test(NAME Manual.LinksReachTheirHeadings COMMAND ${python} ${CMAKE_CURRENT_SOURCE_DIR}/links.py)
add_test(NAME Manual.TheReferenceIsCurrent
  COMMAND ${python} ${PROJECT_SOURCE_DIR}/scripts/reference.py --check --llvm ${INGOT_LLVM_ROOT})
add_test(NAME Manual.TheLoweringIsCurrent COMMAND ${python} ${CMAKE_CURRENT_SOURCE_DIR}/lowering.py
  $<TARGET_FILE:example-lowering> cpu $<$<BOOL:${INGOT_HAS_CUDA}>:cuda> COMMAND_EXPAND_LISTS)

file(GLOB pages CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/README.md ${PROJECT_SOURCE_DIR}/docs/*.md)
set(snippets ${CMAKE_CURRENT_BINARY_DIR}/snippets)
set(included "")
foreach(source readme.cpp snippets.cpp)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${source})
  file(READ ${source} text)
  string(REGEX MATCHALL "[A-Za-z-]+_[0-9]+\\.inc" names "${text}")
  list(TRANSFORM names PREPEND ${snippets}/)
  list(APPEND included ${names})
endforeach()
add_custom_command(OUTPUT extracted BYPRODUCTS ${included}
  COMMAND ${python} ${CMAKE_CURRENT_SOURCE_DIR}/extract.py ${snippets}
  COMMAND ${CMAKE_COMMAND} -E touch extracted
  DEPENDS extract.py pages.py ${pages})
add_custom_target(manual-extraction DEPENDS extracted)

foreach(program readme snippets)
  add_executable(manual-${program} ${program}.cpp)
  set_target_properties(manual-${program} PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  add_dependencies(manual-${program} manual-extraction)
  target_include_directories(manual-${program} SYSTEM PRIVATE ${snippets})
  target_link_libraries(manual-${program} PRIVATE Ingot::ingot ingot-private GTest::gmock)
  ingot_finish_test(manual-${program})
endforeach()
target_link_libraries(manual-snippets PRIVATE GTest::gmock_main)

# The commands use GPUs and several ranks.
if(INGOT_HAS_NCCL)
  foreach(page IN LISTS pages)
    file(STRINGS ${page} code REGEX "^```(sh|cpp)$")
    cmake_path(GET page STEM name)
    if(code)
      add_test(NAME LongManual.${name}
        COMMAND ${python} ${CMAKE_CURRENT_SOURCE_DIR}/run.py ${PROJECT_BINARY_DIR} ${name})
      set_tests_properties(LongManual.${name} PROPERTIES LABELS long)
    endif()
  endforeach()
endif()

# It builds into build/, whatever this folder is.
if(PROJECT_BINARY_DIR STREQUAL "${PROJECT_SOURCE_DIR}/build")
  add_test(NAME LongManual.Demo COMMAND ${PROJECT_SOURCE_DIR}/scripts/demo)
  set_tests_properties(LongManual.Demo PROPERTIES LABELS long)
endif()
