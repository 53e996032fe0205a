ingot_tablegen(generated dialect.td dialect.h.inc -gen-dialect-decls -dialect=ingot)
ingot_tablegen(generated dialect.td dialect.cpp.inc -gen-dialect-defs -dialect=ingot)
ingot_tablegen(generated enums.td enums.h.inc -gen-enum-decls)
ingot_tablegen(generated enums.td enums.cpp.inc -gen-enum-defs)
ingot_tablegen(generated interfaces.td interfaces.h.inc -gen-op-interface-decls)
ingot_tablegen(generated interfaces.td interfaces.cpp.inc -gen-op-interface-defs)

set(families attention collectives contraction convolution elementwise indexing marks shape sources
  structure transfer)
foreach(family ${families})
  ingot_tablegen(generated ops/${family}.td ops/${family}.h.inc -gen-op-decls)
  ingot_tablegen(generated ops/${family}.td ops/${family}.cpp.inc -gen-op-defs)
  list(APPEND sources ops/${family}.cpp)
endforeach()
add_custom_target(ingot-ir-tablegen DEPENDS ${generated})

add_library(ingot-ir STATIC ${sources}
  addend.cpp builder.cpp copier.cpp dialect.cpp dimension_rule.cpp layout.cpp migration.cpp
  module.cpp placement.cpp sharding.cpp sliding.cpp split_hint.cpp stacking.cpp tracing.cpp
  interpreter/array.cpp interpreter/attention.cpp interpreter/collectives.cpp
  interpreter/contraction.cpp interpreter/convolution.cpp
  interpreter/data_movement.cpp interpreter/interpreter.cpp interpreter/random.cpp)
add_dependencies(ingot-ir ingot-ir-tablegen)
target_link_libraries(ingot-ir PUBLIC ingot-mlir)
target_precompile_headers(ingot-ir PRIVATE precompiled.h)
