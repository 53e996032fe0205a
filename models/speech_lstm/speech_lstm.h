// An acoustic model after Graves, Jaitly and Mohamed (2013), without their peepholes: a deep
// bidirectional LSTM that classifies each frame of speech.
#pragma once

#include <ingot/models/settings.h>
#include <ingot/scope.h>

namespace ingot::models {

/// The defaults are the preset "lstm-tiny".
struct SpeechLstmConfig {
  int64_t layers = 2;
  int64_t width = 64;
  int64_t features = 40;
  int64_t classes = 48;
  int64_t seq = 50;
  int64_t batch = 16;
  double dropout = 0;
  bool gru = false;

  Settings table() {
    return {{"layers", repeats(&layers), "recurrent layers"},
            {"width", Size{&width}, "cells of each direction"},
            {"features", Size{&features}, "values of a frame, such as filter-bank energies"},
            {"classes", Size{&classes}, "output classes"},
            {"seq", Size{&seq}, "frames in a sequence"},
            {"batch", Size{&batch}, "samples in a micro-batch"},
            {"dropout", Probability{&dropout}, "the dropout probability"},
            {"gru", Switch{&gru}, "GRUs in place of the LSTMs"}};
  }
};

/// `frames` [batch, time, features] of i32 `lengths` [batch] -> logits [batch, time, classes].
/// Paths: rnn/<i> and head.
Tensor speechLstm(const Scope& scope, const Tensor& frames, const Tensor& lengths,
                  const SpeechLstmConfig& config, Here here = Here::current());

} // namespace ingot::models
