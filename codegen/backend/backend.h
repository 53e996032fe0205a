// What the program writer needs from a device's code generator.
#pragma once

#include "codegen/kernel/kernel.h"
#include "ir/element_types.h"
#include "runtime/format/format.h"

namespace ingot::codegen {

/// Sees each kernel's source, under a file name that suits it.
using SourceObserver = std::function<void(const std::string& file, llvm::StringRef source)>;

/// One fusion, with its place in memory.
struct Job {
  ir::FusionOp fusion;
  Kernel kernel;
  /// The call has its arguments and its location. The kernel and the tasks are for the back end to
  /// fill in.
  std::unique_ptr<format::CallT> call;
  uint64_t flops = 0;
  uint64_t bytes = 0;
};

class Backend {
public:
  virtual ~Backend() = default;

  /// Appends the commands for fusions that do not depend on each other.
  virtual void addLaunch(std::vector<Job> jobs, format::EntryT& entry) = 0;
  /// Compiles the kernels of all launches onto the end of the program's modules and kernels, and
  /// adds to its last space what they need.
  virtual llvm::Error finish(format::ProgramT& program, const SourceObserver& observer) = 0;
};

template <class Table> Table& append(std::vector<std::unique_ptr<Table>>& list) {
  return *list.emplace_back(std::make_unique<Table>());
}

inline format::Element elementFor(mlir::Type element) {
  return static_cast<format::Element>(ir::dtypeOf(element));
}

} // namespace ingot::codegen
