target_sources(ingot-frontend PRIVATE gpt.cpp llama.cpp settings.cpp)
