add_executable(ingot
  compile.cpp
  eval.cpp
  generate.cpp
  inspect.cpp
  main.cpp
  model.cpp
  offload.cpp
  plan.cpp
  sampling.cpp
  sharding.cpp
  tokenize.cpp
  train.cpp
  zoo/gpt.cpp
  zoo/llama.cpp
  zoo/zoo.cpp)
target_link_libraries(ingot PRIVATE Ingot::ingot ingot-cli)
ingot_precompile(ingot)
