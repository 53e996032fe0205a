// Each tensor goes whole into the file of one rank. The ranks work in rounds: each collects one
// piece of its own files from whoever holds it, and then all write at once.

#include "runtime/base/checksum.h"
#include "runtime/base/elements.h"
#include "runtime/base/nf4.h"
#include "runtime/base/refuse.h"
#include "runtime/executor/whole_tensor.h"
#include "runtime/program/reader.h"
#include "training/checkpoint/manifest.h"
#include "training/checkpoint/paths.h"
#include "training/checkpoint/safetensors.h"
#include "training/checkpoint/stored_types.h"
#include "training/trainer/trainer_impl.h"

#include <ingot/data.h>

#include <algorithm>
#include <map>

namespace ingot::checkpoint {

namespace {

SavedStep describeStep(const Trainer::Impl& trainer, const Trainer::Impl::Step& step) {
  SavedStep saved = {.name = std::string(text(step.description.name())),
                     .updates = trainer.report<int32_t>(step, format::Purpose::Updates),
                     .skipsInARow = step.skipsInARow};
  for (const format::NamedState* named : items(step.description.hyperparameters()))
    saved.hyperparameters[named->name()->str()] =
        trainer.executor.readScalar<float>(trainer.hyperparameter(step, text(named->name())));
  return saved;
}

CheckpointInfo describe(const Trainer& trainer, const Trainer::Impl& impl,
                        const SaveOptions& options) {
  const bool hasNf4 = std::ranges::any_of(items(impl.root().states()),
                                          [](const format::State* state) { return isNf4(*state); });
  CheckpointInfo info = {.version = hasNf4 ? kVersion : 1,
                         .step = impl.stepsRun,
                         .seed = impl.seed,
                         .microBatches = impl.latestMicroBatches,
                         .partial = trainer.partialStep(),
                         .programMetadata = impl.program.metadata(),
                         .metadata = options.metadata,
                         .ranks = impl.executor.world().size(),
                         .kernelChoices = impl.executor.device().kernelChoices()};
  info.dataPosition = options.dataPosition.value_or(trainer.dataPosition(info.microBatches));
  if (info.dataPosition < 0)
    refuse("the position in the data cannot be {}", info.dataPosition);
  if (options.data)
    info.dataFingerprint = options.data->fingerprint();
  for (const Trainer::Impl::Step& step : impl.steps)
    info.steps.push_back(describeStep(impl, step));
  return info;
}

class Writer {
public:
  /// Assigns the tensors to the ranks' files. Every rank computes the same assignment.
  Writer(const Trainer::Impl& trainer, CheckpointInfo info, const std::vector<SavedState>& states)
      : trainer_(trainer), world_(trainer.executor.world()), manifest_{std::move(info)},
        pieces_(world_.size()) {
    shareOut(states);
    for (size_t file = 0; file < manifest_.files.size(); ++file)
      layOut(file);
    manifest_.summarize();
    // Refuses bad metadata now, and not after all the tensors have been written.
    toText(manifest_);
  }

  const CheckpointInfo& info() const { return manifest_.info; }

  void write(const Path& draft) {
    world_.together([&] { openFiles(draft); });
    std::vector<std::byte> buffer(kPieceBytes);
    const size_t rounds = std::ranges::max(pieces_, {}, &std::vector<Piece>::size).size();
    for (size_t round = 0; round < rounds; ++round) {
      for (int rank = 0; rank < world_.size(); ++rank)
        collect(rank, round, buffer);
      world_.together([&] { writePiece(round, buffer); });
    }
    world_.together([&] {
      for (auto& [index, file] : open_)
        file.sync();
    });
    gatherChecksums();
    world_.together([&] {
      if (world_.rank() == 0)
        writeManifest(draft);
    });
  }

private:
  struct Piece {
    size_t file;
    ListedTensor* tensor;
    uint64_t index;
  };

  /// The largest tensor goes first, each to the rank that has the fewest bytes so far.
  void shareOut(const std::vector<SavedState>& states) {
    std::vector<ListedTensor> tensors;
    tensors.reserve(states.size());
    for (const SavedState& state : states)
      tensors.push_back({state.tensor, state.kind, {}, isNf4(*state.state)});
    std::ranges::sort(tensors, std::greater(), [](const ListedTensor& tensor) {
      return std::pair(tensor.bytes(), std::string_view(tensor.name));
    });

    std::vector<uint64_t> loads(world_.size());
    std::map<std::pair<bool, int>, std::vector<ListedTensor>> files;
    for (ListedTensor& tensor : tensors) {
      const auto rank = static_cast<int>(std::ranges::min_element(loads) - loads.begin());
      loads[rank] += tensor.bytes();
      files[{isWeight(tensor.kind), rank}].push_back(std::move(tensor));
    }
    for (auto& [key, listed] : files) {
      const auto [holdsWeights, rank] = key;
      manifest_.files.push_back(
          {.name = fileName(holdsWeights, rank, world_.size()), .tensors = std::move(listed)});
      writers_.push_back(rank);
    }
  }

  void layOut(size_t index) {
    ListedFile& file = manifest_.files[index];
    // Wider elements come first, so that each tensor is aligned to its element size.
    std::ranges::sort(file.tensors, {}, [](const ListedTensor& tensor) {
      return std::pair(-static_cast<int>(elementSize(tensor.dtype)), std::string_view(tensor.name));
    });
    std::vector<TensorInfo> stored;
    std::ranges::transform(file.tensors, std::back_inserter(stored), &ListedTensor::stored);
    const std::string& header = headers_.emplace_back(safetensorsHeader(stored));
    file.headerChecksum = checksumOf(std::as_bytes(std::span(header)));
    file.bytes = header.size();
    for (ListedTensor& tensor : file.tensors) {
      file.bytes += tensor.inNf4 ? nf4::bytesFor(tensor.bytes()) : tensor.bytes();
      for (uint64_t piece = 0; piece < tensor.pieces(); ++piece)
        pieces_[writers_[index]].push_back({index, &tensor, piece});
    }
  }

  /// Failing to create a file in our own new folder is the disk's fault, not the request's.
  static File create(const Path& path, std::string_view start) {
    try {
      File file = File::openToWrite(path);
      file.write(std::as_bytes(std::span(start)));
      return file;
    } catch (const InputError& error) {
      throw Error(error.what());
    }
  }

  void openFiles(const Path& draft) {
    for (size_t index = 0; index < manifest_.files.size(); ++index) {
      if (writers_[index] == world_.rank())
        open_.emplace(index, create(draft / manifest_.files[index].name, headers_[index]));
    }
  }

  void collect(int rank, size_t round, std::span<std::byte> buffer) {
    if (round >= pieces_[rank].size())
      return;
    const auto& [file, tensor, index] = pieces_[rank][round];
    const WholeTensor whole = trainer_.executor.whole(*findState(trainer_.root(), tensor->name));
    const std::span<std::byte> piece = buffer.first(tensor->bytesOfPiece(index));
    if (tensor->dtype == whole.dtype()) {
      whole.read(tensor->startOfPiece(index), piece, rank);
      return;
    }
    // A little at a time, since saving is at the peak of a run's memory.
    constexpr size_t kRangeBytes = 64_KiB;
    for (size_t done = 0; done < piece.size(); done += kRangeBytes) {
      const auto range = piece.subspan(done, std::min(kRangeBytes, piece.size() - done));
      wide_.resize(2 * range.size());
      const auto before = static_cast<int64_t>(done / sizeof(uint16_t));
      whole.read(tensor->startOfPiece(index) + before, wide_, rank);
      if (rank == world_.rank())
        roundAsKernels(wide_, tensor->dtype, range);
    }
  }

  void writePiece(size_t round, std::span<const std::byte> buffer) {
    if (round >= pieces_[world_.rank()].size())
      return;
    const auto& [file, tensor, index] = pieces_[world_.rank()][round];
    auto bytes = buffer.first(tensor->bytesOfPiece(index));
    std::vector<std::byte> words(tensor->inNf4 ? nf4::bytesFor(bytes.size()) : 0);
    if (tensor->inNf4) {
      nf4::quantize(bytes, words);
      bytes = words;
    }
    checksums_.push_back(checksumOf(bytes));
    open_.at(file).write(bytes);
  }

  void gatherChecksums() {
    for (int rank = 0; rank < world_.size(); ++rank) {
      std::vector<uint64_t> checksums =
          rank == world_.rank() ? checksums_ : std::vector<uint64_t>(pieces_[rank].size());
      world_.pass(std::as_writable_bytes(std::span(checksums)), rank, 0);
      for (size_t i = 0; i < checksums.size(); ++i)
        pieces_[rank][i].tensor->checksums.push_back(checksums[i]);
    }
  }

  void writeManifest(const Path& draft) const {
    create(draft / kManifestName, toText(manifest_)).sync();
  }

  const Trainer::Impl& trainer_;
  const World& world_;
  Manifest manifest_;
  /// The rank that writes each file.
  std::vector<int> writers_;
  std::vector<std::string> headers_;
  /// Each rank's pieces, in the order that the rank writes them.
  std::vector<std::vector<Piece>> pieces_;
  /// This rank's files by their index, and the checksums of its pieces so far.
  std::map<size_t, File> open_;
  std::vector<uint64_t> checksums_;
  /// Part of a piece in f32, before it is narrowed.
  std::vector<std::byte> wide_;
};

/// Absolute, with links followed and no slash at the end, so that it has a parent and siblings.
Path resolved(const Path& path) {
  if (path.empty())
    refuse("a checkpoint needs a path to be saved to");
  std::error_code error;
  const Path full =
      std::filesystem::weakly_canonical(std::filesystem::absolute(path, error), error);
  if (error)
    refuse("cannot save to '{}': {}", path.c_str(), error.message());
  return full.has_filename() ? full : full.parent_path();
}

} // namespace

} // namespace ingot::checkpoint

namespace ingot {

CheckpointInfo Trainer::save(const std::filesystem::path& path, const SaveOptions& options) const {
  using namespace checkpoint;
  impl_->needOwnWeights("save");
  impl_->needWeights();
  const World& world = impl_->executor.world();
  const bool leads = world.rank() == 0;
  std::optional<Writer> writer;
  world.together([&] { impl_->executor.frozen().checkOriginalsAreKept(); },
                 topicOf(Topic::save, impl_->stepsRun));
  std::vector<SavedState> states =
      savedStates(impl_->root(), impl_->partial ? &impl_->partial->step->description : nullptr);
  narrowFrozenWeights(states, impl_->root(), impl_->executor);
  world.together(
      [&] { writer.emplace(*impl_, checkpoint::describe(*this, *impl_, options), states); });
  Path target;
  Path draft;
  world.together([&] {
    if (leads) {
      target = resolved(path);
      draft = beginDraft(target);
    }
  });

  try {
    writer->write(world.broadcastText(draft, 0));
    world.together([&] {
      if (leads)
        publish(draft, target);
    });
  } catch (const Error& error) {
    std::error_code ignored;
    if (leads)
      std::filesystem::remove_all(draft, ignored);
    throw Error(fmt::format("the checkpoint '{}' was not saved: {}; earlier ones are unharmed",
                            path.c_str(), error.what()));
  }
  CheckpointInfo info = writer->info();
  info.path = path;
  return info;
}

} // namespace ingot
