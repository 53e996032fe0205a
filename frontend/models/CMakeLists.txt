target_sources(ingot-frontend PRIVATE gpt.cpp llama.cpp rope_scaling.cpp settings.cpp)
