// Reads a program where it lies. FlatBuffers gives null for an empty list or string; these do not.
#pragma once

#include "runtime/base/element_types.h"
#include "runtime/format/format.h"

#include <ingot/program.h>

#include <cstdint>
#include <span>
#include <string_view>

namespace ingot {

using NamedStates = flatbuffers::Vector<flatbuffers::Offset<format::NamedState>>;

inline const format::Program& rootOf(const Program& program) {
  return *format::GetProgram(program.bytes().data());
}

template <class Item>
const flatbuffers::Vector<Item>& items(const flatbuffers::Vector<Item>* list) {
  // A list is its length followed by its items.
  static constexpr flatbuffers::uoffset_t kEmpty = 0;
  return list ? *list : *reinterpret_cast<const flatbuffers::Vector<Item>*>(&kEmpty);
}

/// The program that these tables describe, verified.
Program packed(const format::ProgramT& program);

inline std::string_view text(const flatbuffers::String* string) {
  return string ? string->string_view() : "";
}

inline std::span<const std::byte> bytesOf(const flatbuffers::Vector<uint8_t>* list) {
  return std::as_bytes(std::span(items(list).data(), items(list).size()));
}

inline Shape shapeOf(const flatbuffers::Vector<int64_t>* sizes) {
  return {items(sizes).begin(), items(sizes).end()};
}

static_assert(static_cast<size_t>(format::Element::MAX) + 1 == kElementTypes.size());
inline DType dtypeOf(format::Element element) { return static_cast<DType>(element); }
TensorInfo describe(const format::Tensor& tensor);

/// Whether it is a frozen weight that is held in 16 bits.
inline bool isRoundedWeight(const format::State& state) {
  return state.role() == format::Role::Parameter && isHalf(dtypeOf(state.tensor()->element()));
}
inline bool isNf4(const format::State& state) { return items(state.nf4_shape()).size() > 0; }
/// The type of a state as users and checkpoints see it.
inline DType wholeType(const format::State& state) {
  return isRoundedWeight(state) || isNf4(state) ? f32 : dtypeOf(state.tensor()->element());
}

/// The second space of a GPU's program that offloads, or null.
inline const format::Space* hostSpaceOf(const format::Program& program) {
  const auto& spaces = items(program.spaces());
  return spaces.size() > format::kHostSpace ? spaces[format::kHostSpace] : nullptr;
}

/// All that a space takes of its device's memory.
inline uint64_t arenaBytes(const format::Space& space, int threads) {
  return space.state_bytes() + space.transient_bytes() + space.workspace_bytes() +
         (threads * space.scratch_bytes());
}

inline format::DeviceKind deviceOf(const format::Program& program, const format::Kernel& kernel) {
  return program.modules()->Get(kernel.module_())->device();
}

/// 90 for a module for "sm_90" or "sm_90a"; 0 if it is for no GPU.
int capabilityOf(const format::Module& module);

/// Whether the matrices, of this many columns, lie row after row. If not, column after column.
inline bool isRowMajor(const format::Matrices& matrices, int64_t columns) {
  return matrices.column_stride() == 1 && matrices.row_stride() >= columns;
}

/// The buffer of `Program.random_stream` or another state that the host sets; null for -1.
inline const format::Buffer* controlBuffer(const format::Program& program, int state) {
  return state < 0 ? nullptr : program.states()->Get(state)->tensor()->buffer();
}

/// The four bytes of a hyperparameter or a report.
inline format::Buffer scalarBuffer(const format::State& state) {
  return {state.tensor()->buffer()->space(), state.tensor()->buffer()->offset(), sizeof(float)};
}

/// The state with this name, or null.
const format::State* findState(const format::Program& program, std::string_view name);
/// The state that `list` knows by this name, or null.
const format::State* findState(const format::Program& program, const NamedStates* list,
                               std::string_view name);
/// The step's report with this purpose, or null.
const format::State* findReport(const format::Program& program, const format::Step& step,
                                format::Purpose purpose);
/// The position of a step in `Program.steps`; an empty name means the first. Throws an InputError.
uint32_t stepIndex(const format::Program& program, std::string_view name);

using NamedEntries = flatbuffers::Vector<flatbuffers::Offset<format::NamedEntry>>;
/// The entry point that `list` knows by this name, or -1.
int findEntry(const NamedEntries* list, std::string_view name);
/// The entry point of a named function. Throws an InputError.
int functionEntry(const format::Program& program, std::string_view name);
/// The entry point that evaluates a step or one of its shapes; an empty name means the first step.
/// Throws an InputError.
int evaluationEntry(const format::Program& program, std::string_view name);

/// The ranks that take different micro-batches.
inline format::RankGroup dataRanksOf(const format::Program& program) {
  return program.data_ranks() ? *program.data_ranks() : format::RankGroup(1, 1);
}

/// A rank's share of a step's micro-batches. Throws an InputError unless all get as many.
int microBatchesPerRank(const format::Program& program, int microBatches);

/// The threads that an option of `requested` stands for. By default, the ranks of a program that
/// has been launched share their cores. Throws an InputError.
int threadCount(const format::Program& program, int requested);

} // namespace ingot
