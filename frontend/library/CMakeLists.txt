target_sources(ingot-frontend PRIVATE
  activations.cpp
  arguments.cpp
  arithmetic.cpp
  attention_layers.cpp
  construction.cpp
  dense_layers.cpp
  lora.cpp
  losses.cpp
  mixture.cpp
  norm_layers.cpp
  optimizers.cpp
  order.cpp
  positions.cpp
  transformer_layers.cpp)
