ingot_tablegen(generated ods/dialect.td ods/dialect.h.inc -gen-dialect-decls -dialect=ingot)
ingot_tablegen(generated ods/dialect.td ods/dialect.cpp.inc -gen-dialect-defs -dialect=ingot)
ingot_tablegen(generated ods/enums.td ods/enums.h.inc -gen-enum-decls)
ingot_tablegen(generated ods/enums.td ods/enums.cpp.inc -gen-enum-defs)
# sharding.td includes the other attributes.
ingot_tablegen(generated ods/sharding.td ods/attributes.h.inc -gen-attrdef-decls)
ingot_tablegen(generated ods/sharding.td ods/attributes.cpp.inc -gen-attrdef-defs)
ingot_tablegen(generated ods/interfaces.td ods/interfaces.h.inc -gen-op-interface-decls)
ingot_tablegen(generated ods/interfaces.td ods/interfaces.cpp.inc -gen-op-interface-defs)

foreach(family along attention collectives contraction convolution elementwise indexing marks
    scan shape sources stages structure transfer)
  ingot_tablegen(generated ods/${family}.td ods/${family}.h.inc -gen-op-decls)
  ingot_tablegen(generated ods/${family}.td ods/${family}.cpp.inc -gen-op-defs)
endforeach()
add_custom_target(ingot-ir-tablegen DEPENDS ${generated})

add_library(ingot-ir STATIC)
ingot_sources(ingot-ir .)
add_dependencies(ingot-ir ingot-ir-tablegen)
target_link_libraries(ingot-ir PUBLIC ingot-mlir ingot-runtime)
target_precompile_headers(ingot-ir PRIVATE precompiled.h)
