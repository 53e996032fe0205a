#The archives are those of fixtures / make_pt2.py.
ingot_test(importer-tests
  SOURCES ../tools/process.cpp ../tools/tool.cpp
    archive_test.cpp bits_test.cpp commands_test.cpp modules_test.cpp recognition_test.cpp
    state_dict_test.cpp
  LIBRARIES Ingot::ingot nlohmann_json::nlohmann_json ${INGOT_ZIP})
add_dependencies(importer-tests ingot ingot-run)
target_compile_definitions(importer-tests PRIVATE INGOT_TOOLS="$<TARGET_FILE_DIR:ingot>"
  INGOT_FAULTY_DISK="$<TARGET_FILE:faulty-disk>")

if(INGOT_HAS_MPI)
  target_sources(importer-tests PRIVATE ranks_test.cpp)
  target_link_libraries(importer-tests PRIVATE test-launch)
endif()

ingot_simulated_test(ImportedModules importer-tests
  Forms/Imported.*/lm Forms/Imported.*/cnn ImportedErrors.*)
ingot_simulated_test(LongImportedModules importer-tests Forms/* ImportedEvaluation.* ImportedBits.*)
