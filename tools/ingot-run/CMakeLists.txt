add_executable(ingot-run main.cpp)
target_link_libraries(ingot-run PRIVATE ingot-cli)
