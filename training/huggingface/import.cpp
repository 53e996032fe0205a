#include "training/huggingface/import.h"

#include "runtime/base/refuse.h"
#include "training/checkpoint/contents.h"
#include "training/trainer/trainer_impl.h"

#include <ingot/adapters.h>

#include <algorithm>

namespace ingot::huggingface {

namespace {

constexpr int64_t kPieceElements = 1_MiB / sizeof(float);

/// Causal masks and rotary frequencies, which older versions of transformers saved.
bool isBuffer(std::string_view name) {
  return name.ends_with(".attn.bias") || name.ends_with(".attn.masked_bias") ||
         name.ends_with(".rotary_emb.inv_freq");
}

/// By the names that the table uses, without what is no part of the model.
ShardTensors withFullNames(const ShardTensors& tensors, const WeightTable& table) {
  ShardTensors named;
  for (const auto& [stored, tensor] : tensors) {
    std::string name = stored;
    const auto lies = [&](const std::string& module) {
      return name.starts_with(module + '.') || name.starts_with(table.prefix + module + '.');
    };
    if (isBuffer(name) || std::ranges::any_of(table.foreignModules, lies))
      continue;
    for (const auto& [other, own] : table.spellings) {
      if (const size_t place = name.find(other); place != std::string::npos)
        name.replace(place, other.size(), own);
    }
    if (!name.starts_with(table.prefix) && !name.starts_with("lm_head."))
      name.insert(0, table.prefix);
    if (!named.emplace(name, tensor).second)
      refuse("it has '{}' twice, once as '{}'", name, stored);
  }
  return named;
}

void check(const Part& part, const StoredTensor& stored) {
  checkTensor(part.name, part.shape, stored);
}

bool haveEqualValues(const ShardTensor& a, const ShardTensor& b) {
  const int64_t total = elementCount(a.stored->shape);
  std::vector<float> fromA;
  std::vector<float> fromB;
  for (int64_t first = 0; first < total; first += kPieceElements) {
    fromA.resize(std::min(kPieceElements, total - first));
    fromB.resize(fromA.size());
    a.read(first, fromA);
    b.read(first, fromB);
    if (fromA != fromB)
      return false;
  }
  return true;
}

/// A folder may hold a tied head under the embedding's name, the head's, or both.
void settleTiedHead(const Part& embedding, ShardTensors& unused) {
  const auto head = unused.extract(kHeadName);
  if (!head)
    return;
  check({kHeadName, embedding.shape}, *head.mapped().stored);
  const auto [stored, wasMissing] = unused.emplace(embedding.name, head.mapped());
  check(embedding, *stored->second.stored);
  if (!wasMissing && !haveEqualValues(stored->second, head.mapped()))
    refuse("\"tie_word_embeddings\" is true, but '{}' differs from '{}'; make it false to use both",
           kHeadName, embedding.name);
}

using Assignments = std::vector<std::pair<const Weight*, const format::State*>>;

Assignments match(const FolderWeights& folder, const format::Program& program,
                  const WeightsOptions& options) {
  Assignments assignments;
  auto unused = folder.weights();
  for (const auto& [state, tensor, kind] : checkpoint::savedStates(program, nullptr)) {
    if (kind != checkpoint::Kind::parameter)
      continue;
    if (unused.erase(tensor.name) == 0) {
      if (!options.allowMissing && !isAdapter(tensor.name))
        refuse("it lacks the parameter '{}', {}", tensor.name, toString(tensor.shape));
      continue;
    }
    const Weight& weight = folder.weights().at(tensor.name);
    if (weight.shape() != tensor.shape)
      refuse("the parameter '{}' is {} there and {} in the program", tensor.name,
             toString(weight.shape()), toString(tensor.shape));
    assignments.emplace_back(&weight, state);
  }
  if (!unused.empty() && !options.allowUnused)
    refuse("the program lacks the parameter '{}'", unused.begin()->first);
  return assignments;
}

/// Reads only the pieces of which this rank holds a part. A transposed matrix is one piece.
void assign(const FolderWeights& folder, const Weight& weight, const format::State& state,
            const Executor& executor) {
  const int64_t total = elementCount(weight.shape());
  const int64_t piece = weight.isTransposed ? total : kPieceElements;
  std::vector<float> values;
  for (int64_t first = 0; first < total; first += piece) {
    const int64_t count = std::min(piece, total - first);
    if (!holdsAnyOf(executor.program(), state, executor.world().rank(), first, count))
      continue;
    values.resize(count);
    folder.read(weight, first, values);
    executor.whole(state).write(first, std::as_bytes(std::span(values)));
  }
}

} // namespace

FolderWeights::FolderWeights(const std::filesystem::path& folder, const WeightTable& table)
    : folder_(folder) {
  const ShardTensors stored = openShards(folder);
  try {
    ShardTensors unused = withFullNames(stored, table);
    const std::vector<Weight> weights = table.weights();
    if (table.tiedHead)
      settleTiedHead(weights.front().parts.front(), unused);
    for (const Weight& weight : weights)
      take(weight, unused);
    if (!unused.empty())
      refuse("such a model has no tensor '{}'", unused.begin()->first);
  } catch (const InputError& error) {
    refuse("the weights in '{}' do not fit its {}: {}", folder.c_str(), kConfigName, error.what());
  }
}

bool FolderWeights::takeFromStack(const Part& part, ShardTensors& unused) {
  const Stack& stack = *part.stack;
  tensors_.insert(unused.extract(stack.name));
  const auto found = tensors_.find(stack.name);
  if (found == tensors_.end())
    return false;
  check({stack.name, stack.shape}, *found->second.stored);
  tensors_.emplace(part.name, found->second).first->second.offset = stack.offset;
  return true;
}

void FolderWeights::take(const Weight& weight, ShardTensors& unused) {
  for (const Part& part : weight.parts) {
    if (part.stack && takeFromStack(part, unused))
      continue;
    auto found = unused.extract(part.name);
    if (!found && part.name == kHeadName)
      refuse("'{}' is missing, and \"tie_word_embeddings\" is false; make that true if the head "
             "is tied to the embedding",
             part.name);
    if (!found)
      refuse("'{}' is missing", part.name);
    check(part, *found.mapped().stored);
    tensors_.insert(std::move(found));
  }
  weights_.emplace(weight.path, weight);
}

void FolderWeights::read(const Weight& weight, int64_t first, std::span<float> values) const {
  if (weight.isTransposed) {
    const Part& part = weight.parts.front();
    std::vector<float> stored(values.size());
    tensors_.at(part.name).read(0, stored);
    transpose(stored, part.shape[0], values);
    return;
  }
  for (const Part& part : weight.parts) {
    const int64_t size = elementCount(part.shape);
    const int64_t count = std::clamp<int64_t>(size - first, 0, std::ssize(values));
    if (count > 0)
      tensors_.at(part.name).read(first, values.first(count));
    values = values.subspan(count);
    first = std::max<int64_t>(first - size, 0);
  }
}

void FolderWeights::load(Trainer::Impl& trainer, const WeightsOptions& options) const {
  const World& world = trainer.executor.world();
  Assignments assignments;
  world.together([&] {
    try {
      assignments = match(*this, trainer.root(), options);
    } catch (const InputError& error) {
      refuse("'{}' does not fit the program: {}", folder_.c_str(), error.what());
    }
  });
  world.together([&] {
    for (const auto& [weight, state] : assignments)
      assign(*this, *weight, *state, trainer.executor);
  });
}

void transpose(std::span<const float> from, int64_t rows, std::span<float> to) {
  // As many rows at a time as fill a cache line of the result.
  constexpr int64_t kRows = 16;
  const int64_t columns = std::ssize(from) / rows;
  for (int64_t top = 0; top < rows; top += kRows) {
    for (int64_t column = 0; column < columns; ++column) {
      for (int64_t row = top; row < std::min(top + kRows, rows); ++row)
        to[(column * rows) + row] = from[(row * columns) + column];
    }
  }
}

} // namespace ingot::huggingface
