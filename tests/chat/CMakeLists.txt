ingot_test(chat-tests
  SOURCES jinja_test.cpp records_test.cpp replies_test.cpp sentencepiece_test.cpp
  LIBRARIES Ingot::runtime Threads::Threads nlohmann_json::nlohmann_json)
