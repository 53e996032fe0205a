#include "ir/transforms/rerun.h"

#include "ir/transforms/copier.h"

namespace ingot::passes {

using namespace ingot::ir;

SmallVector<Operation*> rerunFor(ArrayRef<Operation*> users,
                                 llvm::function_ref<bool(Operation*)> reruns) {
  struct Copies : mlir::OpBuilder::Listener {
    void notifyOperationInserted(Operation* op,
                                 mlir::OpBuilder::InsertPoint /*previous*/) override {
      kBackward.set(op);
      ops.push_back(op);
    }
    SmallVector<Operation*> ops;
  } copies;
  if (users.empty())
    return {};
  mlir::OpBuilder b(users.front()->getContext(), &copies);
  Copier copier(b);
  copier.leaf = [&](Value value) {
    Operation* op = value.getDefiningOp();
    return op && reruns(op) ? Value() : value;
  };
  for (Operation* op : users) {
    b.setInsertionPoint(op);
    for (mlir::OpOperand& use : op->getOpOperands())
      use.set(copier.copy(use.get()));
  }
  return std::move(copies.ops);
}

} // namespace ingot::passes
