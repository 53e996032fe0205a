# The archives are those of fixtures/make_pt2.py.
ingot_test(importer-tests SOURCES archive_test.cpp
  LIBRARIES Ingot::runtime nlohmann_json::nlohmann_json ${INGOT_ZIP})
