#include "codegen/writer/program_writer.h"

#include "codegen/backend/addresses.h"
#include "codegen/backend/stream_order.h"
#include "codegen/cpu/backend.h"
#include "codegen/cuda/backend.h"
#include "codegen/writer/layer_table.h"
#include "codegen/writer/occupancy.h"
#include "codegen/writer/repeat_writer.h"
#include "codegen/writer/schedule_writer.h"
#include "codegen/writer/sharding_writer.h"
#include "codegen/writer/work_table.h"
#include "ir/memory_space.h"
#include "runtime/format/format.h"

#include <llvm/ADT/StringMap.h>
#include <mlir/Bytecode/BytecodeWriter.h>
#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/Math/IR/Math.h>

namespace ingot::codegen {
namespace {

/// -1 for a name that is not there.
int positionIn(const llvm::StringMap<int>& positions, llvm::StringRef name) {
  return positions.contains(name) ? positions.at(name) : -1;
}

format::Role roleFor(ir::Role role) {
  using enum format::Role;
  // In the order of ir::Role. An output is a report under a name of the user's.
  constexpr std::array kRoles = {Parameter, User,   Gradient, Optimizer, Hyperparameter,
                                 Report,    Report, Control,  Copy,      Cache};
  return kRoles.at(static_cast<size_t>(role));
}

std::vector<uint8_t> bytesOf(ir::ConstantOp constant) {
  auto elements = mlir::cast<mlir::DenseElementsAttr>(constant.getValue());
  if (elements.getElementType().isInteger(1)) // MLIR packs these into bits.
    return {elements.value_begin<bool>(), elements.value_end<bool>()};
  return {elements.getRawData().begin(), elements.getRawData().end()};
}

class ProgramWriter {
public:
  /// `host` is null if no kernel runs there.
  ProgramWriter(mlir::ModuleOp module, llvm::ArrayRef<ir::PipelinedEntry> pipelined,
                Backend& backend, Backend* host)
      : module_(module), backend_(backend), host_(host) {
    program_.version = format::kVersion;
    addStates();
    for (ir::Function entry : module.getOps<ir::Function>())
      if (!entry->hasAttr(ir::kModelChunk))
        addEntry(entry);
    for (const ir::PipelinedEntry& entry : pipelined)
      addEntry(entry);
    for (const ir::StepAttr step : ir::kSteps.of(module))
      addStep(step);
    addNamedEntries(program_.functions, ir::Phase::function);
    addNamedEntries(program_.evaluations, ir::Phase::evaluate);
    addLayers(program_, module);
    program_.initialize = positionIn(entries_, ir::entryName(ir::Phase::initialize));
    program_.predict = positionIn(entries_, ir::entryName(ir::Phase::predict));
    program_.random_stream = positionIn(states_, ir::kRandomStream);
    program_.micro_batch = positionIn(states_, ir::kMicroBatch);
    program_.micro_batches = positionIn(states_, ir::kMicroBatches);
    program_.ranks = ir::meshOf(module).ranks();
    program_.stages = ir::stagesOf(module);
    const mlir::IntegerAttr node = ir::kNodeRanks.of(module);
    program_.node_ranks = node ? node.getInt() : program_.ranks;
    program_.data_ranks = groupFor(ir::meshOf(module).group(ir::kDataAxes));
    program_.rank = positionIn(states_, ir::kRank);
    program_.piece = positionIn(states_, ir::kPiece);
    for (auto [op, state] : llvm::zip(sortedStates_, program_.states)) {
      const ir::StateId id = ir::StateId::of(op);
      state->initial =
          positionIn(entries_, ir::entryName(ir::Phase::initialize_piece, {}, op.getSymName()));
      state->parameter = positionIn(states_, id.parameter);
      if (id.role == ir::Role::copy)
        program_.states[state->parameter]->copy = states_.at(op.getSymName());
    }
    for (const auto& [key, value] : ir::metadataOf(module)) {
      format::PropertyT& property = append(program_.metadata);
      property.key = key;
      property.value = value;
    }
  }

  llvm::Expected<std::vector<uint8_t>> finish(const SourceObserver& observer,
                                              llvm::StringRef source, bool planOnly) {
    format::SpaceT& space = append(program_.spaces);
    space.state_bytes = ir::kStateBytes.of(module_).getInt();
    space.transient_bytes = ir::kTransientBytes.of(module_).getInt();
    space.saved_bytes = fullest_.saved;
    space.temporary_bytes = fullest_.temporary;
    for (const auto sentence : ir::kDecisions.of(module_).getAsRange<mlir::StringAttr>())
      program_.decisions.push_back(sentence.str());
    if (llvm::Error error = backend_.finish(program_, observer))
      return error;
    if (space.device == format::DeviceKind::Cuda) {
      space.staging_bytes = gpuStagingBytes(module_);
      space.workspace_bytes += space.staging_bytes;
    }
    format::SpaceT pinned;
    pinned.state_bytes = ir::kHostStateBytes.of(module_).getInt();
    pinned.transient_bytes = ir::kHostTransientBytes.of(module_).getInt();
    if (pinned.state_bytes + pinned.transient_bytes > 0)
      append(program_.spaces) = pinned;
    if (llvm::Error error = host_ ? host_->finish(program_, observer) : llvm::Error::success())
      return error;

    program_.source.assign(source.begin(), source.end());
    std::string bytecode;
    llvm::raw_string_ostream stream(bytecode);
    if (!planOnly)
      (void)mlir::writeBytecodeToFile(module_, stream);
    program_.ir.assign(bytecode.begin(), bytecode.end());

    flatbuffers::FlatBufferBuilder builder;
    format::FinishProgramBuffer(builder, format::Program::Pack(builder, &program_));
    return std::vector(builder.GetBufferPointer(), builder.GetBufferPointer() + builder.GetSize());
  }

private:
  void addStates() {
    sortedStates_ = llvm::to_vector(module_.getOps<ir::StateOp>());
    llvm::sort(sortedStates_,
               [](ir::StateOp a, ir::StateOp b) { return a.getSymName() < b.getSymName(); });
    for (ir::StateOp op : sortedStates_) {
      states_[op.getSymName()] = static_cast<int>(program_.states.size());
      format::StateT& state = append(program_.states);
      state.tensor = std::make_unique<format::TensorT>();
      describeTensor(*state.tensor, op.getSymName(), op.getType(), ir::kOffset.of(op).getInt(),
                     ir::placeOf(op));
      state.role = roleFor(op.getRole());
      state.partition = partitionFor(op);
      state.fill = op.fillValue();
      if (const auto holders = ir::kHolders.of(op))
        llvm::append_range(state.stages, holders.asArrayRef());
      if (const auto shape = ir::kNf4Shape.of(op))
        state.nf4_shape = shape.asArrayRef();
      if (const ir::PurposeAttr purpose = ir::kPurpose.of(op)) // After `None`, the enums agree.
        state.purpose = static_cast<format::Purpose>(static_cast<int>(purpose.getValue()) + 1);
    }
  }

  /// Adds an entry without commands.
  format::EntryT& declareEntry(ir::Function function) {
    entries_[function.getSymName()] = static_cast<int>(program_.entries.size());
    format::EntryT& entry = append(program_.entries);
    entry.name = function.getSymName();
    addInputs(entry, function);
    addOutputs(entry, function);
    return entry;
  }

  void addEntry(ir::Function function) {
    format::EntryT& entry = declareEntry(function);
    addOccupancy(entry, function, {});
    addCommands(entry, function, std::nullopt);
  }

  void addEntry(const ir::PipelinedEntry& source) {
    format::EntryT& whole = declareEntry(source.functions.front());
    whole.checks.clear();
    whole.schedule = scheduleFor(source, program_.entries.size());
    for (auto [index, task] : llvm::enumerate(source.tasks)) {
      format::EntryT& entry = append(program_.entries);
      entry.name = nameOfTask(source, index);
      if (index == 0 || source.tasks[index - 1].function != task.function) {
        addInputs(entry, task.function);
        const int stage = source.table.tasks[index].stage;
        addOccupancy(
            entry, task.function,
            {(source.slots[stage] - 1) * ir::kSlots.of(task.function)[1], source.boxBytes[stage]});
      }
      if (index + 1 == source.tasks.size() || source.tasks[index + 1].function != task.function)
        addOutputs(entry, task.function);
      addCommands(entry, task.function, task.turn);
      whole.flops += entry.flops;
    }
  }

  static void addInputs(format::EntryT& entry, ir::Function function) {
    for (mlir::BlockArgument input : function.getArguments())
      describeTensor(append(entry.inputs), ir::inputName(input), input.getType(), offsetOf(input));
  }

  /// `besides` is what other micro-batches take meanwhile.
  void addOccupancy(format::EntryT& entry, ir::Function function, Occupancy besides) {
    for (const Occupancy& own : occupancyOf(function)) {
      const Occupancy bytes = {own.saved + besides.saved, own.temporary + besides.temporary};
      entry.occupancy.emplace_back(bytes.saved, bytes.temporary);
      fullest_ = std::ranges::max(fullest_, bytes, {}, &Occupancy::total);
    }
  }

  /// Those of one turn, or of all.
  void addCommands(format::EntryT& entry, ir::Function function, std::optional<int64_t> turn) {
    for (ir::ConstantOp op : function.getOps<ir::ConstantOp>()) {
      if (!constants_.insert(op.getValue()).second)
        continue;
      format::ConstantT& constant = append(program_.constants);
      constant.buffer = std::make_unique<format::Buffer>(bufferOf(op));
      constant.bytes = bytesOf(op);
    }
    std::vector<llvm::SmallVector<mlir::Operation*>> launches;
    for (mlir::Operation& op : function.front()) {
      if (const mlir::IntegerAttr launch = ir::kLaunch.of(&op)) {
        launches.resize(launch.getInt() + 1);
        launches.back().push_back(&op);
      }
    }
    StreamOrder order(entry);
    RepeatWriter repeats(function, entry);
    for (llvm::ArrayRef<mlir::Operation*> launch : launches) {
      if (ir::isMessage(launch.front()) || (turn && ir::kTurn.of(launch.front()).getInt() != *turn))
        continue;
      const size_t earlier = entry.commands.size();
      uint64_t flops = 0;
      if (mlir::isa<ir::Collective>(launch.front()))
        addCollectives(entry, launch);
      else if (mlir::isa<ir::TransferOp>(launch.front()))
        addCopies(entry, launch);
      else
        flops = addFusions(entry, launch);
      for (const auto& command : llvm::drop_begin(entry.commands, earlier))
        command->launch = ir::kLaunch.of(launch.front()).getInt();
      Footprint footprint = footprintOf(launch);
      entry.flops += flops * repeats.add(launch, earlier, footprint);
      order.add(footprint);
    }
  }

  /// Gives their flops.
  uint64_t addFusions(format::EntryT& entry, llvm::ArrayRef<mlir::Operation*> launch) {
    std::vector<Job> jobs;
    uint64_t flops = 0;
    for (mlir::Operation* op : launch)
      flops += jobs.emplace_back(jobFor(mlir::cast<ir::FusionOp>(op))).flops;
    if (ir::placeOf(launch.front()) == ir::Place::device) {
      backend_.addLaunch(std::move(jobs), entry);
    } else {
      host_->addLaunch(std::move(jobs), entry);
      entry.commands.back()->stream = format::kHostStream;
    }
    return flops;
  }

  static void addCopies(format::EntryT& entry, llvm::ArrayRef<mlir::Operation*> launch) {
    format::CommandT& command = append(entry.commands);
    format::CopyT copy;
    for (mlir::Operation* op : launch) {
      copy.transfers.emplace_back(bufferOf(op->getOperand(0)), bufferOf(op->getResult(0)));
      command.bytes += ir::bytesOf(op->getResult(0));
    }
    command.device = format::DeviceKind::Cuda;
    command.stream = ir::placeOf(launch.front()) == ir::Place::host ? format::kToHostStream
                                                                    : format::kToDeviceStream;
    command.action.Set(std::move(copy));
  }

  void addCollectives(format::EntryT& entry, llvm::ArrayRef<mlir::Operation*> launch) const {
    format::CommandT& command = append(entry.commands);
    if (ir::kOptions.of(module_).getDevice() == ir::Device::cuda)
      command.device = format::DeviceKind::Cuda;
    command.stream = format::kCollectiveStream;
    command.action.Set(collectiveFor(launch));
  }

  void addOutputs(format::EntryT& entry, ir::Function function) {
    const mlir::OperandRange results = function.front().getTerminator()->getOperands();
    for (unsigned i = 0; i < results.size(); ++i) {
      auto fields = function.getResultAttrOfType<ir::CheckAttr>(i, ir::kCheck);
      if (!fields) {
        auto name = function.getResultAttrOfType<mlir::StringAttr>(i, ir::kName);
        describeTensor(append(entry.outputs), name, results[i].getType(), offsetOf(results[i]));
        continue;
      }
      format::IndexCheckT& check = append(entry.checks);
      check.position = std::make_unique<format::Buffer>(bufferOf(results[i]));
      check.value = std::make_unique<format::Buffer>(bufferOf(results[++i]));
      check.input = fields.getInput();
      check.shape = fields.getShape();
      check.limit = fields.getLimit();
      check.location = addLocation(fields.getLocation());
    }
  }

  Job jobFor(ir::FusionOp fusion) {
    Job job{fusion, Kernel::describe(fusion), std::make_unique<format::CallT>()};
    job.flops = ir::costOf(job.kernel.anchor).flops;
    job.bytes = job.kernel.bytes();
    job.call->location = addLocation(fusion.getLoc());
    job.call->work = works_.add(job);
    for (const Argument& argument : job.kernel.arguments)
      job.call->arguments.push_back(bufferOf(argument.tensor, argument.offset));
    return job;
  }

  uint32_t addLocation(mlir::Location where) {
    const auto [known, isNew] = locations_.try_emplace(where, program_.locations.size());
    if (isNew) {
      const ir::Origin origin = ir::Origin::of(where);
      format::LocationT& location = append(program_.locations);
      location.file = origin.file;
      location.line = origin.line;
      location.path = origin.path;
    }
    return known->second;
  }

  /// The entry points that the user has named; of a pipeline's, the first chunk.
  llvm::SmallVector<ir::Function> namedEntriesOf(ir::Phase phase) const {
    return llvm::filter_to_vector(ir::entriesOf(module_, phase), [&](ir::Function function) {
      return !ir::givenNameOf(function).empty() && entries_.contains(function.getSymName());
    });
  }

  void addNamedEntries(std::vector<std::unique_ptr<format::NamedEntryT>>& list, ir::Phase phase) {
    for (ir::Function function : namedEntriesOf(phase)) {
      format::NamedEntryT& named = append(list);
      named.name = ir::givenNameOf(function);
      named.entry = entries_.at(function.getSymName());
    }
  }

  void addStep(ir::StepAttr info) {
    format::StepT& step = append(program_.steps);
    step.name = info.getName();
    auto entry = [&](ir::Phase phase) {
      return positionIn(entries_, ir::entryName(phase, step.name));
    };
    step.count = entry(ir::Phase::count);
    step.accumulate = entry(ir::Phase::accumulate);
    step.apply = entry(ir::Phase::apply);
    step.evaluate = entry(ir::Phase::evaluate);
    for (ir::Function function : namedEntriesOf(ir::Phase::accumulate)) {
      if (ir::stepOf(function) != step.name)
        continue;
      format::StepShapeT& shape = append(step.shapes);
      shape.name = ir::givenNameOf(function);
      shape.count = positionIn(entries_, ir::entryName(ir::Phase::count, step.name, shape.name));
      shape.accumulate = entries_.at(function.getSymName());
    }

    const std::map<ir::Role, decltype(&step.reports)> lists = {
        {ir::Role::hyperparameter, &step.hyperparameters},
        {ir::Role::report, &step.reports},
        {ir::Role::gradient, &step.gradients},
        {ir::Role::output, &step.outputs}};
    for (auto [index, op] : llvm::enumerate(sortedStates_)) {
      if (op.getStep() != step.name)
        continue;
      program_.states[index]->step = static_cast<int>(program_.steps.size()) - 1;
      if (lists.contains(op.getRole())) {
        format::NamedStateT& named = append(*lists.at(op.getRole()));
        named.name = ir::StateId::of(op).label();
        named.state = index;
      }
    }
    for (const ir::GroupAttr source : info.getGroups()) {
      format::GroupT& group = append(step.groups);
      group.name = source.getName();
      for (const mlir::FlatSymbolRefAttr parameter : source.getParameters())
        group.parameters.push_back(parameter.getValue().str());
      group.rate_scale = source.getRateScale().getValueAsDouble();
      group.weight_decay = source.getWeightDecay().getValueAsDouble();
    }
  }

  mlir::ModuleOp module_;
  Backend& backend_;
  Backend* host_;
  format::ProgramT program_;
  Occupancy fullest_;
  WorkTable works_{program_};
  llvm::SmallVector<ir::StateOp> sortedStates_;
  /// Positions in the program's lists.
  llvm::StringMap<int> states_, entries_;
  llvm::DenseMap<mlir::Location, uint32_t> locations_;
  llvm::DenseSet<mlir::Attribute> constants_;
};

bool hasKernelsOnHost(mlir::ModuleOp module) {
  return llvm::any_of(module.getOps<ir::Function>(), [](ir::Function entry) {
    return llvm::any_of(entry.getOps<ir::FusionOp>(),
                        [](ir::FusionOp fusion) { return ir::placeOf(fusion) == ir::Place::host; });
  });
}

} // namespace

std::vector<uint8_t> writeProgram(mlir::ModuleOp module, const Target& target,
                                  const SourceObserver& observer, llvm::StringRef source,
                                  bool planOnly) {
  if (!ir::hasRun(module, ir::Stage::memory_plan)) {
    module.emitError("a program needs a module with a memory plan");
    return {};
  }
  if (std::holds_alternative<cuda::Target>(target) !=
      (ir::kOptions.of(module).getDevice() == ir::Device::cuda)) {
    module.emitError("the module was planned for another device than the target");
    return {};
  }
  module.getContext()->loadDialect<mlir::arith::ArithDialect, mlir::math::MathDialect>();
  const std::unique_ptr<Backend> backend =
      std::visit([&](const auto& device) { return makeBackend(module, device, planOnly); }, target);
  std::unique_ptr<Backend> host;
  if (hasKernelsOnHost(module)) {
    const auto* gpu = std::get_if<cuda::Target>(&target);
    if (!gpu || !gpu->host) {
      module.emitError("the module has kernels for a GPU's host, and the target names none");
      return {};
    }
    host = makeBackend(module, *gpu->host, planOnly);
  }
  const auto pipelined = ir::pipelinedEntriesOf(module);
  if (!pipelined)
    return {};
  std::vector<uint8_t> program;
  if (llvm::Error error = ProgramWriter(module, *pipelined, *backend, host.get())
                              .finish(observer, source, planOnly)
                              .moveInto(program))
    module.emitError(llvm::toString(std::move(error)));
  return program;
}

} // namespace ingot::codegen
