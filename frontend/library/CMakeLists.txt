target_sources(ingot-frontend PRIVATE
  activations.cpp
  arguments.cpp
  arithmetic.cpp
  attention_layers.cpp
  construction.cpp
  dense_layers.cpp
  losses.cpp
  norm_layers.cpp
  optimizers.cpp
  positions.cpp
  transformer_layers.cpp)
