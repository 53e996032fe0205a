#include "runtime/program/verify.h"

#include "runtime/base/elements.h"
#include "runtime/base/nf4.h"
#include "runtime/base/refuse.h"
#include "runtime/program/migration.h"
#include "runtime/program/partition.h"
#include "runtime/program/reader.h"
#include "runtime/program/repeats.h"
#include "runtime/program/require.h"
#include "runtime/program/verify_cuda.h"
#include "runtime/program/verify_ranks.h"
#include "runtime/program/verify_stages.h"

#include <array>
#include <limits>
#include <utility>

namespace ingot {

namespace {

using format::Element;
using format::Purpose;

/// Beyond any machine, yet small enough that the sums of a plan cannot overflow.
constexpr uint64_t kMaxSpaceBytes = uint64_t{1} << 62U;
constexpr uint64_t kMaxScratchBytes = uint64_t{1} << 48U;
constexpr uint64_t kMaxTasks = std::numeric_limits<uint32_t>::max();

constexpr std::array<std::pair<Purpose, Element>, 6> kReports = {{
    {Purpose::Loss, Element::F32},
    {Purpose::GradNorm, Element::F32},
    {Purpose::LossScale, Element::F32},
    {Purpose::GradientDivisor, Element::F32},
    {Purpose::Skipped, Element::I32},
    {Purpose::Updates, Element::I32},
}};

template <class List> bool isIndex(int64_t index, const List* list) {
  return index >= 0 && index < items(list).size();
}

template <class List> bool isIndexOrNone(int64_t index, const List* list) {
  return index == -1 || isIndex(index, list);
}

/// For the small states that the runtime itself uses, which are never offloaded.
bool holds(const format::Tensor& tensor, Element element, int64_t count) {
  return tensor.buffer()->space() == 0 && tensor.element() == element &&
         elementCount(shapeOf(tensor.shape())) == count;
}

/// The first `bytes` of a space.
struct Region {
  uint32_t space;
  uint64_t bytes;
};

void verifySpace(const format::Space& space) {
  const bool isGpus = space.device() == format::DeviceKind::Cuda;
  require(space.state_bytes() <= kMaxSpaceBytes && space.transient_bytes() <= kMaxSpaceBytes &&
              space.scratch_bytes() <= kMaxScratchBytes &&
              space.workspace_bytes() <= (isGpus ? kMaxScratchBytes : 0),
          "its memory space is impossibly large");
  require(space.scratch_bytes() % format::kAlignment == 0, "its scratch is misaligned");
  require(space.workspace_bytes() % format::kCudaAlignment == 0, "its workspace is misaligned");
  require(space.attention_bytes() <= space.workspace_bytes() &&
              space.attention_bytes() % format::kCudaAlignment == 0,
          "attention's part of its workspace is impossible");
  require(space.staging_bytes() <= space.workspace_bytes() - space.attention_bytes() &&
              space.staging_bytes() % format::kCudaAlignment == 0,
          "the staging's part of its workspace is impossible");
}

class Verifier {
public:
  explicit Verifier(const format::Program& program) : program_(program) {}

  void verify() const {
    verifySpaces();
    verifyKernels();
    verifyStates();
    for (const format::Constant* constant : items(program_.constants())) {
      verifyBuffer(constant->buffer(), lasting());
      require(bytesOf(constant->bytes()).size() <= constant->buffer()->size(),
              "a constant is larger than its buffer");
    }
    for (const format::Entry* entry : items(program_.entries()))
      verifyEntry(*entry);
    require(isIndexOrNone(program_.initialize(), program_.entries()) &&
                isIndexOrNone(program_.predict(), program_.entries()),
            "an entry point does not exist");
    for (const format::Step* step : items(program_.steps()))
      verifyStep(*step);
    for (const NamedEntries* list : {program_.functions(), program_.evaluations()}) {
      for (const format::NamedEntry* named : items(list))
        require(isIndex(named->entry(), program_.entries()), "an entry point does not exist",
                text(named->name()));
    }
    verifyControl(program_.random_stream(), 4);
    verifyControl(program_.micro_batch(), 1);
    verifyControl(program_.micro_batches(), 1);
    verifyControl(program_.rank(), 1);
    verifyControl(program_.piece(), 1);
    verifyRanks(program_);
    verifyStages(program_);
    for (const format::State* state : items(program_.states())) {
      verifyInitial(*state);
      verifyRoundedCopy(*state);
    }
    if (isOnGpu())
      verifyCuda(program_);
  }

private:
  const format::Space& space() const { return *program_.spaces()->Get(0); }
  bool isOnGpu() const { return space().device() == format::DeviceKind::Cuda; }
  uint64_t alignment() const { return isOnGpu() ? format::kCudaAlignment : format::kAlignment; }

  Region lasting(uint32_t index = 0) const {
    return {index, program_.spaces()->Get(index)->state_bytes()};
  }
  Region whole(uint32_t index = 0) const {
    return {index, lasting(index).bytes + program_.spaces()->Get(index)->transient_bytes()};
  }
  /// Whether this is the CPU beside the GPU of a program that offloads.
  bool isHost(format::DeviceKind device) const {
    return hostSpaceOf(program_) && device == format::DeviceKind::Cpu;
  }

  void verifySpaces() const {
    const uint32_t count = items(program_.spaces()).size();
    require(
        count > 0 && space().device() <= format::DeviceKind::MAX &&
            (count == 1 || (count == 2 && isOnGpu() && isHost(hostSpaceOf(program_)->device()))),
        "it must have one memory space, on a known device, or a GPU's and its host's");
    for (const format::Space* each : *program_.spaces())
      verifySpace(*each);
  }

  void verifyKernels() const {
    for (const format::Module* module : items(program_.modules()))
      require(module->device() == space().device() || isHost(module->device()),
              "a module is for another device");
    for (const format::Kernel* kernel : items(program_.kernels()))
      require(isIndex(kernel->module_(), program_.modules()), "a kernel's module does not exist",
              text(kernel->name()));
  }

  void verifyBuffer(const format::Buffer* buffer, Region region, std::string_view name = {}) const {
    require(buffer != nullptr, "a buffer is missing", name);
    require(buffer->space() == region.space && buffer->size() <= region.bytes &&
                buffer->offset() <= region.bytes - buffer->size(),
            "a buffer lies outside its space", name);
  }

  void verifyTensor(const format::Tensor* tensor, Region region) const {
    require(tensor != nullptr, "a tensor is missing");
    const std::string_view name = text(tensor->name());
    require(tensor->element() <= Element::MAX, "a tensor has an unknown type", name);
    verifyBuffer(tensor->buffer(), region, name);
    require(tensor->buffer()->offset() % alignment() == 0, "a tensor is misaligned", name);
    uint64_t bytes = elementSize(dtypeOf(tensor->element()));
    for (const int64_t size : items(tensor->shape()))
      require(size >= 0 && !__builtin_mul_overflow(bytes, size, &bytes),
              "a tensor has an impossible shape", name);
    require(bytes <= tensor->buffer()->size(), "a tensor is larger than its buffer", name);
  }

  void verifyStates() const {
    const format::Tensor* previous = nullptr;
    for (const format::State* state : items(program_.states())) {
      const format::Buffer* buffer = state->tensor() ? state->tensor()->buffer() : nullptr;
      const bool isOffloaded = buffer && buffer->space() != 0 && hostSpaceOf(program_);
      verifyTensor(state->tensor(), lasting(isOffloaded ? format::kHostSpace : 0));
      const std::string_view name = text(state->tensor()->name());
      require(state->role() <= format::Role::MAX, "a state has an unknown role", name);
      require(isIndexOrNone(state->step(), program_.steps()) &&
                  isIndexOrNone(state->parameter(), program_.states()),
              "a state's step or parameter does not exist", name);
      require(!previous || text(previous->name()) < name, "its states are not sorted", name);
      previous = state->tensor();
    }
  }

  void verifyNf4(const format::State& state) const {
    // In floating point, since the sizes are not yet known to be sane.
    double count = 1;
    for (const int64_t size : items(state.nf4_shape()))
      count *= static_cast<double>(std::max<int64_t>(size, 0));
    require(state.role() == format::Role::Parameter && state.tensor()->element() == Element::I32 &&
                state.initial() >= 0 && count >= 1 && count < 0x1p53 &&
                nf4::wordsFor(static_cast<int64_t>(count)) == elementCount(storedShape(state)),
            "a weight in NF4 does not fit its words", text(state.tensor()->name()));
  }

  void verifyInitial(const format::State& state) const {
    if (isNf4(state))
      verifyNf4(state);
    if (state.initial() == -1)
      return;
    const std::string_view name = text(state.tensor()->name());
    require((isRoundedWeight(state) || isNf4(state)) &&
                isIndex(state.initial(), program_.entries()),
            "a state's first values have no entry point", name);
    const format::Entry& entry = *program_.entries()->Get(state.initial());
    const auto& outputs = items(entry.outputs());
    require(items(entry.inputs()).size() == 0 && outputs.size() == 1 &&
                outputs[0]->element() == Element::F32 &&
                elementCount(shapeOf(outputs[0]->shape())) > 0,
            "a state's first values are no piece of f32", name);
  }

  void verifyRoundedCopy(const format::State& state) const {
    if (state.copy() == -1)
      return;
    const std::string_view name = text(state.tensor()->name());
    require(isIndex(state.copy(), program_.states()), "a state's copy does not exist", name);
    const format::State& copy = *program_.states()->Get(state.copy());
    require(state.tensor()->element() == Element::F32 && copy.role() == format::Role::Copy &&
                elementSize(wholeType(copy)) == sizeof(uint16_t) &&
                wholeShape(copy) == wholeShape(state),
            "a state's copy does not fit it", name);
  }

  void verifyEntry(const format::Entry& entry) const {
    for (const auto* tensors : {entry.inputs(), entry.outputs()}) {
      for (const format::Tensor* tensor : items(tensors))
        verifyTensor(tensor, whole());
    }
    for (const format::IndexCheck* check : items(entry.checks()))
      verifyCheck(*check);
    for (const format::Command* command : items(entry.commands()))
      verifyCommand(*command, text(entry.name()));
    verifyRepeats(entry, whole().bytes, isOnGpu() ? alignment() : 1);
  }

  void verifyCommand(const format::Command& command, std::string_view entry) const {
    const format::Launch* launch = command.action_as_Launch();
    const format::Gemm* gemm = isOnGpu() ? command.action_as_Gemm() : nullptr;
    const format::Attention* attention = isOnGpu() ? command.action_as_Attention() : nullptr;
    const format::Collective* collective = command.action_as_Collective();
    const format::Copy* copy = hostSpaceOf(program_) ? command.action_as_Copy() : nullptr;
    require(command.device() == space().device() ? launch || gemm || attention || collective || copy
                                                 : launch && isHost(command.device()),
            "a command is unknown", entry);
    if (launch)
      verifyLaunch(*launch, command.device());
    else if (gemm)
      verifyGemm(*gemm);
    else if (attention)
      verifyAttention(*attention);
    else if (copy)
      verifyCopy(*copy, command.stream() == format::kToHostStream);
    else
      verifyTransfers(*collective);
  }

  void verifyCheck(const format::IndexCheck& check) const {
    for (const format::Buffer* buffer : {check.position(), check.value()}) {
      verifyBuffer(buffer, whole());
      require(buffer->size() >= sizeof(int32_t), "an index check's buffer is too small");
    }
    for (const int64_t size : items(check.shape()))
      require(size > 0, "an index check has an impossible shape");
    require(isIndex(check.location(), program_.locations()), "a location does not exist");
  }

  void verifyLaunch(const format::Launch& launch, format::DeviceKind device) const {
    uint64_t tasks = 0;
    for (const format::Call* call : items(launch.calls())) {
      verifyCall(call, device);
      require(call->tasks() <= kMaxTasks - tasks, "a launch has too many tasks");
      tasks += call->tasks();
    }
  }

  void verifyGemm(const format::Gemm& gemm) const {
    for (const format::Matrices* matrices : {gemm.lhs(), gemm.rhs(), gemm.result()})
      verifyBuffer(matrices ? matrices->buffer() : nullptr, whole());
    for (const format::Buffer* optional :
         {gemm.bias(), gemm.addend(), gemm.lhs_scale(), gemm.rhs_scale()}) {
      if (optional)
        verifyBuffer(optional, whole());
    }
    verifyCall(gemm.fallback(), format::DeviceKind::Cuda);
  }

  /// `verifyCuda` checks its buffers.
  void verifyAttention(const format::Attention& attention) const {
    require(items(attention.fallback()).size() > 0, "an attention has no fallback");
    for (const format::Call* call : *attention.fallback())
      verifyCall(call, format::DeviceKind::Cuda);
  }

  void verifyTransfers(const format::Collective& collective) const {
    for (const format::Transfer* transfer : items(collective.transfers())) {
      verifyBuffer(&transfer->from(), whole());
      verifyBuffer(&transfer->to(), whole());
    }
    if (const format::Order* order = collective.order())
      for (const format::Buffer* start : items(order->starts()))
        verifyBuffer(start, whole());
  }

  void verifyCopy(const format::Copy& copy, bool isToHost) const {
    for (const format::Transfer* transfer : items(copy.transfers())) {
      verifyBuffer(&transfer->from(), whole(isToHost ? 0 : format::kHostSpace));
      verifyBuffer(&transfer->to(), whole(isToHost ? format::kHostSpace : 0));
      require(transfer->from().size() == transfer->to().size(), "a copy's two sizes differ");
    }
  }

  void verifyCall(const format::Call* call, format::DeviceKind device) const {
    require(call && isIndex(call->kernel(), program_.kernels()), "a call's kernel does not exist");
    require(deviceOf(program_, *program_.kernels()->Get(call->kernel())) == device,
            "a call's kernel is for another device");
    require(isIndex(call->location(), program_.locations()), "a location does not exist");
    require(isIndex(call->work(), program_.works()), "a call's work does not exist");
    for (const format::Buffer* argument : items(call->arguments()))
      verifyBuffer(argument, whole(isHost(device) ? format::kHostSpace : 0));
  }

  void verifyStep(const format::Step& step) const {
    for (const int entry : {step.count(), step.accumulate(), step.apply(), step.evaluate()})
      require(isIndexOrNone(entry, program_.entries()), "a step's entry does not exist",
              text(step.name()));
    for (const format::StepShape* shape : items(step.shapes()))
      require(isIndexOrNone(shape->count(), program_.entries()) &&
                  isIndexOrNone(shape->accumulate(), program_.entries()),
              "a step's entry does not exist", text(shape->name()));
    for (const NamedStates* list :
         {step.hyperparameters(), step.reports(), step.gradients(), step.outputs()}) {
      for (const format::NamedState* named : items(list))
        require(isIndex(named->state(), program_.states()), "a step's state does not exist",
                text(named->name()));
    }
    for (const format::NamedState* named : items(step.hyperparameters()))
      require(holds(*program_.states()->Get(named->state())->tensor(), Element::F32, 1),
              "a hyperparameter is no f32 scalar", text(named->name()));
    require(findState(program_, step.hyperparameters(), "rate") != nullptr, "a step has no rate",
            text(step.name()));
    for (const auto& [purpose, element] : kReports) {
      const format::State* report = findReport(program_, step, purpose);
      require(report != nullptr && holds(*report->tensor(), element, 1), "a step lacks a report",
              EnumNamePurpose(purpose));
    }
    // `apply` runs before the host sees the checks of a GPU, or those of another rank.
    if ((isOnGpu() || program_.ranks() > 1) && step.accumulate() >= 0 &&
        items(program_.entries()->Get(step.accumulate())->checks()).size() > 0)
      require(findReport(program_, step, Purpose::Fault) != nullptr, "a step lacks a report",
              "Fault");
  }

  void verifyControl(int state, int64_t count) const {
    require(state == -1 || (isIndex(state, program_.states()) &&
                            holds(*program_.states()->Get(state)->tensor(), Element::I32, count)),
            "a control state is missing or has the wrong type");
  }

  const format::Program& program_;
};

} // namespace

bool looksLikeProgram(std::span<const uint8_t> bytes) {
  // The identifier follows the offset of the root.
  return bytes.size() >= 2 * sizeof(flatbuffers::uoffset_t) &&
         format::ProgramBufferHasIdentifier(bytes.data());
}

std::vector<uint8_t> verifiedProgram(std::vector<uint8_t> bytes) {
  if (!looksLikeProgram(bytes))
    refuse("this is not an Ingot program");
  require(bytes.size() < FLATBUFFERS_MAX_BUFFER_SIZE, "it is too large");
  constexpr flatbuffers::uoffset_t kMaxDepth = 16;
  // A table takes several bytes, so no honest program has more tables than bytes.
  flatbuffers::Verifier structure(bytes.data(), bytes.size(), kMaxDepth, bytes.size());
  require(format::VerifyProgramBuffer(structure), "its structure is damaged");

  const format::Program& program = *format::GetProgram(bytes.data());
  if (program.version() > format::kVersion)
    refuse("the program has format version {}, and this release of Ingot reads up to {}; upgrade "
           "Ingot or compile the model again",
           program.version(), format::kVersion);
  if (program.version() < format::kFirstVersion)
    refuse("the program has format version {}, which no release of Ingot wrote; compile the model "
           "again",
           program.version());
  if (program.version() < format::kVersion)
    bytes = migrated(program);
  Verifier(*format::GetProgram(bytes.data())).verify();
  return bytes;
}

} // namespace ingot
