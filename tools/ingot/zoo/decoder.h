#pragma once

#include "tools/ingot/zoo/zoo.h"

#include <ingot/losses.h>

namespace ingot::cli {

/// A language model of equal layers. `Config` has `set`, and the sizes `layers`, `width`, `vocab`,
/// `seq` and `batch`.
template <class Config> class Decoder : public Model {
public:
  explicit Decoder(const Config& config) : config_(config) {}

  void set(std::string_view key, std::string_view value) override { config_.set(key, value); }
  TokenShape shape() const override { return {config_.batch, seq(), packsDocuments}; }
  int64_t vocabulary() const override { return config_.vocab; }

  ModelSize size() const override {
    // Two layers tell the size of any number without building it.
    const double first = parametersWith(1);
    const double perLayer = parametersWith(2) - first;
    const auto layers = static_cast<double>(config_.layers);
    const double tokens = static_cast<double>(config_.batch) * static_cast<double>(seq());
    // Each layer's input, in 16 bits.
    return {.parameters = first + (perLayer * (layers - 1)),
            .activationBytes = 2 * tokens * layers * static_cast<double>(config_.width)};
  }

  Tensor loss(Graph& graph) const override {
    const Tensor scores =
        forward(graph.root(), tokens(graph, "ids", config_.batch), documents(graph), config_);
    return crossEntropy(scores, tokens(graph, "labels", config_.batch));
  }

  Tensor logits(Graph& graph, int64_t batch) const override {
    return forward(graph.root(), tokens(graph, "ids", batch), {}, config_);
  }

protected:
  /// `ids` and perhaps `documents` [batch, seq] -> logits [batch, seq, vocab].
  virtual Tensor forward(const Scope& scope, const Tensor& ids, const Tensor& documents,
                         const Config& config) const = 0;

  const Config& config() const { return config_; }
  Tensor tokens(Graph& graph, std::string_view input, int64_t batch) const {
    return graph.input(input, i32, {batch, seq()});
  }
  /// No tensor unless the model packs them.
  Tensor documents(Graph& graph) const {
    return packsDocuments ? tokens(graph, "documents", config_.batch) : Tensor();
  }

private:
  int64_t seq() const { return window.value_or(config_.seq); }

  double parametersWith(int64_t layers) const {
    Config shallow = config_;
    shallow.layers = layers;
    Graph graph;
    forward(graph.root(), tokens(graph, "ids", 1), {}, shallow);
    return countParameters(graph);
  }

  Config config_;
};

} // namespace ingot::cli
