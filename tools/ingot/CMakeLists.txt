add_executable(ingot
  compile.cpp
  eval.cpp
  export.cpp
  generate.cpp
  inspect.cpp
  main.cpp
  model.cpp
  model_choice.cpp
  offload.cpp
  plan.cpp
  sampling.cpp
  sharding.cpp
  tokenize.cpp
  train.cpp
  zoo.cpp)
target_link_libraries(ingot PRIVATE Ingot::ingot ingot-cli)
ingot_precompile(ingot)
