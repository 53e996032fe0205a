ingot_test(codegen-tests SOURCES cpu_test.cpp LIBRARIES Ingot::ingot)
add_subdirectory(cuda)
