// However many adapters a layer has, they cost two products: its input times all their As, and the
// result times a block-diagonal matrix of their Bs.
#include "frontend/library/lora.h"

#include "frontend/library/arguments.h"

#include <fmt/format.h>
#include <ingot/functions.h>
#include <ingot/init.h>
#include <ingot/lora.h>
#include <ingot/nn.h>

#include <algorithm>
#include <cmath>
#include <set>

namespace ingot {

struct detail::LoraRecord {
  LoraOptions options;
  Here here;
  LoraRecord* outer = nullptr;
  /// The targets, or the layers of listed adapters, that no layer has matched so far.
  std::set<std::string> missing = {};
  /// For messages: the path of some projection.
  std::string example = {};
};

namespace {

using detail::LoraRecord;

thread_local LoraRecord* innermostLora = nullptr;

/// The outputs of each projection that a layer fuses, which its hint tells apart.
Shape projectionsOf(int64_t outputs, const std::optional<TensorSplit>& split) {
  const bool isFused = split && split->axis % 2 == 0 && !split->segments.empty();
  return isFused ? split->segments : Shape{outputs};
}

/// In the order of their rows.
std::vector<Adapter> adaptersOf(LoraRecord& lora, const std::string& layer, int64_t outputs,
                                const std::optional<TensorSplit>& split) {
  const auto& [rank, alpha, targets, dropout, listed] = lora.options;
  std::vector<Adapter> adapters;
  if (!listed.empty()) {
    lora.missing.erase(layer);
    std::ranges::copy_if(listed, std::back_inserter(adapters),
                         [&](const Adapter& adapter) { return adapter.layer == layer; });
    std::ranges::sort(adapters, {}, &Adapter::firstRow);
    return adapters;
  }
  const Shape rows = targets.empty() ? Shape{outputs} : projectionsOf(outputs, split);
  Adapter next = {.layer = layer, .rank = rank, .alpha = alpha.value_or(static_cast<double>(rank))};
  for (size_t i = 0; i < rows.size(); ++i) {
    next.projection = projectionName(layer, i, rows.size());
    next.firstRow += next.rows;
    next.rows = rows[i];
    lora.example = next.path();
    bool isNamed = targets.empty();
    for (const std::string& target : targets) {
      if (isTarget(target, next.path())) {
        isNamed = true;
        lora.missing.erase(target);
      }
    }
    if (isNamed)
      adapters.push_back(next);
  }
  return adapters;
}

Scope scopeOf(const Scope& layer, const Adapter& adapter) {
  return adapter.projection.empty() ? layer : layer / adapter.projection;
}

Tensor joined(const std::vector<Tensor>& pieces, int axis) {
  return pieces.size() == 1 ? pieces.front() : concat(pieces, axis);
}

/// The adapters of one layer.
class Adapters {
public:
  Adapters(LoraRecord& lora, const Scope& scope, int64_t outputs,
           const std::optional<TensorSplit>& split)
      : lora_(lora), scope_(scope), outputs_(outputs), split_(split),
        all_(adaptersOf(lora, scope.path(), outputs, split)) {
    int64_t end = 0;
    for (const Adapter& adapter : all_) {
      if (adapter.firstRow < end || adapter.rows < 1 || adapter.rows > outputs - adapter.firstRow)
        CallSite(lora.here).fail(fmt::format("the adapter '{}' does not fit its layer's {} outputs",
                                             adapter.path(), outputs));
      end = adapter.firstRow + adapter.rows;
      ranks_ += adapter.rank;
    }
  }

  bool empty() const { return all_.empty(); }

  /// [..., inputs] -> [..., the sum of the ranks]
  Tensor reduce(const Tensor& x) const {
    std::vector<Tensor> pieces;
    for (const Adapter& adapter : all_) {
      const Scope own = scopeOf(scope_, adapter);
      const double bound = 1 / std::sqrt(static_cast<double>(x.size(-1)));
      Tensor a = own.parameter(kAdapterA, {adapter.rank, x.size(-1)}, init::uniform(-bound, bound));
      if (split_ && split_->axis % 2 != 0)
        parallelize(a, *split_);
      // As in PEFT, each adapter drops inputs of its own.
      if (const double dropout = lora_.options.dropout; dropout > 0)
        a = nn::linear(nn::dropout(own / "lora_dropout", x, dropout), a);
      pieces.push_back(a);
    }
    return scaled(lora_.options.dropout > 0 ? joined(pieces, -1)
                                            : nn::linear(x, joined(pieces, 0)));
  }

  /// [outputs, the sum of the ranks]: each B in the rows and the columns of its adapter.
  Tensor blockDiagonal() const {
    std::vector<Tensor> bands;
    int64_t row = 0;
    int64_t column = 0;
    const auto addZeros = [&](std::vector<Tensor>& pieces, int64_t rows, int64_t columns) {
      if (rows > 0 && columns > 0)
        pieces.push_back(scope_.full({rows, columns}, 0));
    };
    // A band for each projection, so that tensor parallelism splits the bands as it does the
    // weight.
    const auto skipTo = [&](int64_t stop) {
      int64_t end = 0;
      for (const int64_t rows : projectionsOf(outputs_, split_)) {
        end = std::min(end + rows, stop);
        addZeros(bands, end - row, ranks_);
        row = std::max(row, end);
      }
    };
    for (const Adapter& adapter : all_) {
      skipTo(adapter.firstRow);
      std::vector<Tensor> band;
      addZeros(band, adapter.rows, column);
      band.push_back(declareB(adapter));
      column += adapter.rank;
      addZeros(band, adapter.rows, ranks_ - column);
      bands.push_back(joined(band, 1));
      row = adapter.firstRow + adapter.rows;
    }
    skipTo(outputs_);
    return joined(bands, 0);
  }

private:
  Tensor declareB(const Adapter& adapter) const {
    Tensor b =
        scopeOf(scope_, adapter).parameter(kAdapterB, {adapter.rows, adapter.rank}, init::zeros());
    if (!split_ || split_->axis % 2 != 0)
      return b;
    TensorSplit own = *split_;
    if (adapter.rows < outputs_)
      own.segments.clear();
    return parallelize(b, own);
  }

  Tensor scaled(const Tensor& low) const {
    const auto scaleOf = [](const Adapter& adapter) {
      return adapter.alpha / static_cast<double>(adapter.rank);
    };
    const double first = scaleOf(all_.front());
    if (std::ranges::count(all_, first, scaleOf) == std::ssize(all_))
      return first == 1 ? low : low * first;
    std::vector<float> scales;
    for (const Adapter& adapter : all_)
      scales.insert(scales.end(), adapter.rank, static_cast<float>(scaleOf(adapter)));
    return low * scope_.constant({ranks_}, scales);
  }

  const LoraRecord& lora_;
  const Scope& scope_;
  int64_t outputs_;
  const std::optional<TensorSplit>& split_;
  std::vector<Adapter> all_;
  int64_t ranks_ = 0;
};

} // namespace

detail::LoraRegion::LoraRegion(const LoraOptions& options, Here here)
    : record_(std::make_unique<LoraRecord>(LoraRecord{options, here, innermostLora})) {
  const Call call("lora", here);
  call.needPositive("a rank", static_cast<double>(options.rank));
  call.needPositive("an alpha", options.alpha.value_or(1));
  call.needProbability("a dropout", options.dropout);
  for (const Adapter& adapter : options.adapters) {
    call.needPositive("a rank", static_cast<double>(adapter.rank));
    call.needPositive("an alpha", adapter.alpha);
    record_->missing.insert(adapter.layer);
  }
  if (options.adapters.empty())
    record_->missing.insert(options.targets.begin(), options.targets.end());
  innermostLora = record_.get();
}

detail::LoraRegion::~LoraRegion() { innermostLora = record_->outer; }

void detail::LoraRegion::checkAllFound() const {
  if (record_->missing.empty())
    return;
  const std::string& example = record_->example;
  CallSite(record_->here)
      .fail(fmt::format("the LoRA target '{}' matches no linear layer{}", *record_->missing.begin(),
                        example.empty() ? "" : "; name parts of paths such as '" + example + "'"));
}

Tensor library::adapted(const Scope& scope, const Tensor& x, const Tensor& y,
                        const std::optional<TensorSplit>& split) {
  if (!innermostLora)
    return y;
  const Adapters adapters(*innermostLora, scope, y.size(-1), split);
  if (adapters.empty())
    return y;
  const Tensor low = adapters.reduce(x);
  return y + nn::linear(low, adapters.blockDiagonal());
}

void freezeAllButAdapters(Graph& graph, Here here) {
  const CallSite site(here);
  const std::vector<std::string> paths = graph.parameterPaths();
  if (std::ranges::none_of(paths, isAdapter))
    site.fail("the graph has no adapter; declare its linear layers inside `lora`");
  for (const std::string& path : paths) {
    if (!isAdapter(path))
      graph.freeze(path);
  }
}

} // namespace ingot
