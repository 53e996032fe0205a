#include "training/checkpoint/source.h"

#include "runtime/base/checksum.h"
#include "runtime/base/elements.h"
#include "runtime/base/nf4.h"
#include "runtime/base/refuse.h"
#include "runtime/executor/whole_tensor.h"
#include "runtime/program/reader.h"

#include <ingot/averages.h>

#include <algorithm>

namespace ingot::checkpoint {

namespace {

/// A file that stays open can be read even if its run removes it meanwhile, but a checkpoint of
/// many ranks has more files than a process may open.
constexpr size_t kMaxOpenFiles = 128;

/// Calls `visit` with each piece of which the rank holds a part.
void forEachPiece(std::span<const Assignment> assignments, const Executor& executor,
                  const std::function<void(const Assignment&, uint64_t piece)>& visit) {
  for (const Assignment& assignment : assignments) {
    const ListedTensor& tensor = *assignment.tensor;
    for (uint64_t piece = 0; piece < tensor.pieces(); ++piece) {
      const auto count =
          static_cast<int64_t>(tensor.bytesOfPiece(piece) / elementSize(tensor.dtype));
      if (holdsAnyOf(executor.program(), *assignment.state, executor.world().rank(),
                     tensor.startOfPiece(piece), count))
        visit(assignment, piece);
    }
  }
}

} // namespace

Source Source::ofCheckpoint(const Path& checkpoint) {
  Source source;
  source.manifest_ = readManifest(checkpoint);
  return source;
}

Source Source::ofFile(const Path& file) {
  Source source;
  source.hasChecksums_ = false;
  source.manifest_.info.path = file;
  ListedFile& listed = source.manifest_.files.emplace_back(ListedFile{.name = file.filename()});
  const Safetensors& opened = source.open_.emplace(listed.name, file).first->second;
  for (const auto& [name, tensor] : opened.tensors()) {
    if (tensor.dtype)
      listed.tensors.push_back({{name, *tensor.dtype, tensor.shape}});
    else
      source.foreign_.emplace(name, tensor.type);
  }
  return source;
}

Source Source::ofReader(const Path& name, std::vector<ListedTensor> tensors, Reader read) {
  Source source;
  source.hasChecksums_ = false;
  source.reader_ = std::move(read);
  source.manifest_.info.path = name;
  source.manifest_.files.push_back({.name = name.filename(), .tensors = std::move(tensors)});
  return source;
}

const Safetensors& Source::open(const ListedFile& file) {
  if (const auto found = open_.find(file.name); found != open_.end())
    return found->second;
  if (open_.size() >= kMaxOpenFiles)
    open_.clear();
  return open_.emplace(file.name, openChecked(file)).first->second;
}

Safetensors Source::openChecked(const ListedFile& file) const {
  const Path& folder = manifest_.info.path;
  const Path path = folder / file.name;
  std::error_code error;
  if (!std::filesystem::exists(path, error) && !error)
    refuseDamaged(folder, fmt::format("{} is missing", file.name));
  if (const uint64_t bytes = File::openToRead(path).size(); bytes != file.bytes)
    refuseDamaged(folder,
                  fmt::format("{} has {} bytes, and {} were saved", file.name, bytes, file.bytes));
  try {
    Safetensors opened(path);
    if (checksumOf(std::as_bytes(std::span(opened.header()))) != file.headerChecksum)
      refuse("the header of {} does not match its checksum", file.name);
    for (const ListedTensor& listed : file.tensors) {
      const TensorInfo tensor = listed.stored();
      const auto stored = opened.tensors().find(tensor.name);
      if (stored == opened.tensors().end() || stored->second.dtype != tensor.dtype ||
          stored->second.shape != tensor.shape)
        refuse("{} lacks '{}', {} {}", file.name, tensor.name, toString(tensor.dtype),
               toString(tensor.shape));
    }
    return opened;
  } catch (const InputError& refusal) {
    refuseDamaged(folder, refusal.what());
  }
}

std::span<const std::byte> Source::read(const ListedFile& file, const ListedTensor& tensor,
                                        uint64_t piece, std::span<std::byte> buffer) {
  const std::span<std::byte> bytes = buffer.first(tensor.bytesOfPiece(piece));
  if (reader_) {
    reader_(tensor.name, tensor.startOfPiece(piece), bytes);
    return bytes;
  }
  const Safetensors& opened = open(file);
  std::vector<std::byte> words(tensor.inNf4 ? nf4::bytesFor(bytes.size()) : 0);
  const std::span<std::byte> stored = tensor.inNf4 ? words : bytes;
  const uint64_t pitch = tensor.inNf4 ? nf4::bytesFor(kPieceBytes) : kPieceBytes;
  opened.read(opened.tensors().at(tensor.name), piece * pitch, stored);
  if (hasChecksums_ && checksumOf(stored) != tensor.checksums[piece])
    refuseDamaged(manifest_.info.path,
                  fmt::format("'{}' in {} does not match its checksum", tensor.name, file.name));
  if (tensor.inNf4)
    nf4::expand(words, bytes);
  return bytes;
}

void Source::readWhole(const Assignment& assignment, DType dtype, std::span<std::byte> bytes) {
  const ListedTensor& tensor = *assignment.tensor;
  std::vector<std::byte> buffer(kPieceBytes);
  for (uint64_t piece = 0; piece < tensor.pieces(); ++piece) {
    const std::span<const std::byte> from = read(*assignment.file, tensor, piece, buffer);
    const std::span to =
        bytes.subspan(tensor.startOfPiece(piece) * elementSize(dtype),
                      from.size() / elementSize(tensor.dtype) * elementSize(dtype));
    if (tensor.dtype == dtype)
      std::ranges::copy(from, to.begin());
    else
      convertElements(tensor.dtype, from, dtype, to);
  }
}

std::map<std::string, Assignment> Source::weights(bool averaged) const {
  std::vector<Assignment> own;
  for (const ListedFile& file : manifest_.files) {
    for (const ListedTensor& tensor : file.tensors) {
      if (isWeight(tensor.kind))
        own.push_back({&file, &tensor});
    }
  }
  std::vector<Assignment> taken = own;
  if (averaged)
    takeAverages(taken);
  std::map<std::string, Assignment> byPath;
  for (size_t i = 0; i < own.size(); ++i)
    byPath[own[i].tensor->name] = taken[i];
  return byPath;
}

void Source::takeAverages(std::span<Assignment> assignments) const {
  std::map<std::string_view, Assignment> stored;
  for (const ListedFile& file : manifest_.files) {
    for (const ListedTensor& tensor : file.tensors)
      stored.emplace(tensor.name, Assignment{&file, &tensor});
  }
  bool hasAny = false;
  for (Assignment& assignment : assignments) {
    for (const SavedStep& step : manifest_.info.steps) {
      const auto found = stored.find(nameOfAverage(step.name, assignment.tensor->name));
      if (found == stored.end() || found->second.tensor->shape != assignment.tensor->shape)
        continue;
      hasAny = true;
      // Before a step's first update, its weights are their own average.
      if (step.updates > 0)
        assignment = {found->second.file, found->second.tensor, assignment.state};
    }
  }
  if (!hasAny)
    refuseWithoutAverages(manifest_.info.path);
}

void refuseWithoutAverages(const Path& weights) {
  refuse("'{}' holds no averaged weights; train with --average, or with averaged(optimizer)",
         weights.c_str());
}

void Source::checkAlike(std::span<const Assignment> assignments, const World& world,
                        std::span<std::byte> buffer) {
  Checksum checksum;
  world.together([&] {
    for (const auto& [file, tensor, state] : assignments) {
      for (uint64_t piece = 0; piece < tensor->pieces(); ++piece)
        checksum.add(read(*file, *tensor, piece, buffer));
    }
  });
  const auto own = static_cast<int64_t>(checksum.value());
  if (world.any(world.max(own) != own))
    refuse("the ranks have different weights in '{}'; give all the same file, or seed the module "
           "alike on all of them",
           manifest_.info.path.c_str());
}

void Source::assign(std::vector<Assignment> assignments, const Executor& executor,
                    bool keepsKernels) {
  const World& world = executor.world();
  // Reads in the order of the files, and of the tensors in them.
  std::ranges::sort(assignments, {}, [](const Assignment& assignment) {
    return std::pair(assignment.file, assignment.tensor);
  });
  std::vector<std::byte> buffer(kPieceBytes);
  together(world, [&] {
    if (hasChecksums_)
      forEachPiece(assignments, executor, [&](const Assignment& assignment, uint64_t piece) {
        read(*assignment.file, *assignment.tensor, piece, buffer);
      });
  });
  if (reader_)
    checkAlike(assignments, world, buffer);

  std::vector<std::byte> converted;
  const auto store = [&](const Assignment& assignment, uint64_t piece) {
    const auto& [file, tensor, state] = assignment;
    std::span<const std::byte> bytes = read(*file, *tensor, piece, buffer);
    if (const DType dtype = wholeType(*state); dtype != tensor->dtype) {
      converted.resize(bytes.size() / elementSize(tensor->dtype) * elementSize(dtype));
      convertElements(tensor->dtype, bytes, dtype, converted);
      bytes = converted;
    }
    executor.whole(*state).write(tensor->startOfPiece(piece), bytes);
  };
  try {
    world.together([&] {
      if (keepsKernels)
        executor.device().adopt(manifest_.info.kernelChoices);
      forEachPiece(assignments, executor, store);
    });
  } catch (const Error& error) {
    throw Error(fmt::format("{}; this came up halfway through loading, so the trainer is of no use "
                            "until it is loaded again",
                            error.what()));
  }
}

void together(const World& world, const std::function<void()>& work) {
  std::string damage;
  world.together([&] {
    try {
      work();
    } catch (const DamageError& error) {
      damage = error.what();
    }
  });
  if (const int64_t finder = world.max(damage.empty() ? -1 : world.rank()); finder >= 0)
    throw DamageError(world.broadcastText(damage, static_cast<int>(finder)));
}

} // namespace ingot::checkpoint

namespace ingot {

CheckpointInfo describeCheckpoint(const std::filesystem::path& path) {
  return checkpoint::readManifest(checkpoint::locate(path)).info;
}

CheckpointInfo verifyCheckpoint(const std::filesystem::path& path) {
  auto source = checkpoint::Source::ofCheckpoint(checkpoint::locate(path));
  std::vector<std::byte> buffer(checkpoint::kPieceBytes);
  for (const checkpoint::ListedFile& file : source.manifest().files) {
    source.open(file);
    for (const checkpoint::ListedTensor& tensor : file.tensors) {
      for (uint64_t piece = 0; piece < tensor.pieces(); ++piece)
        source.read(file, tensor, piece, buffer);
    }
  }
  return source.manifest().info;
}

} // namespace ingot
