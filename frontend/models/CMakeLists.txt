target_sources(ingot-frontend PRIVATE gpt.cpp)
