#include "ir/stages.h"

namespace ingot::ir {

void IngotDialect::addStageOps() {
  addOperations<
#define GET_OP_LIST
#include "ir/ods/stages.cpp.inc"
      >();
}

} // namespace ingot::ir

#define GET_OP_CLASSES
#include "ir/ods/stages.cpp.inc"
