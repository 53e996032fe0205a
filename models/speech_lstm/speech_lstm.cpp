#include "models/family/family.h"

#include <ingot/models/speech_lstm.h>
#include <ingot/recurrent.h>

namespace ingot::models {
namespace {

Task taskOf(Inputs& in, const SpeechLstmConfig& config) {
  const Tensor frames = in.reals("frames", {config.batch, config.seq, config.features});
  const Tensor lengths = in.integers("lengths", {config.batch}, config.seq + 1, 1);
  const Tensor labels = in.integers("labels", {config.batch, config.seq}, config.classes);
  const Tensor logits = speechLstm(in.root(), frames, lengths, config, kOwnLines);
  const Tensor spoken = in.root().iota(config.seq) < reshape(lengths, {-1, 1});
  return {logits, crossEntropy(logits, where(spoken, labels, kIgnoredLabel),
                               {.weights = in.sampleWeights(config.batch)})};
}

} // namespace

Tensor speechLstm(const Scope& scope, const Tensor& frames, const Tensor& lengths,
                  const SpeechLstmConfig& config, Here here) {
  const CallSite site(scope, here);
  checkConfig(config);
  needInput(site, "speechLstm's frames", frames, f32, {kAnySize, kAnySize, config.features});
  const nn::RecurrentOptions options = {.layers = config.layers,
                                        .bidirectional = true,
                                        .dropout = config.dropout,
                                        .lengths = lengths};
  const nn::RecurrentResult heard = config.gru
                                        ? nn::gru(scope / "rnn", frames, config.width, options)
                                        : nn::lstm(scope / "rnn", frames, config.width, options);
  return nn::linear(scope / "head", heard.output, config.classes);
}

Family speechLstmFamily() {
  return define(
      {"speech-lstm"}, taskOf,
      {{"lstm-tiny", {}},
       {"lstm-timit", {.layers = 5, .width = 250, .features = 123, .classes = 183, .seq = 300}}});
}

} // namespace ingot::models
