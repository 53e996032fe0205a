target_sources(ingot-frontend PRIVATE
  bert.cpp
  dlrm.cpp
  encoder_layer.cpp
  family.cpp
  gpt.cpp
  internlm.cpp
  llama.cpp
  rope_scaling.cpp
  settings.cpp
  speech_lstm.cpp
  t5.cpp
  vit.cpp
  zoo.cpp)
