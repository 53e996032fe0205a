target_sources(ingot-frontend PRIVATE
  activations.cpp
  arguments.cpp
  arithmetic.cpp
  attention_layers.cpp
  channel_norms.cpp
  construction.cpp
  convolution_layers.cpp
  dense_layers.cpp
  lora.cpp
  losses.cpp
  mixture.cpp
  norm_layers.cpp
  optimizers.cpp
  order.cpp
  positions.cpp
  transformer_layers.cpp)
