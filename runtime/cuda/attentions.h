#pragma once

#include "runtime/cuda/admission.h"
#include "runtime/cuda/kernels.h"

#include <memory>

namespace ingot::cuda {

/// A program's attention on cuDNN. A library that is missing or unwilling is reported, and is no
/// error.
class Attentions {
public:
  /// What a trial runs on.
  struct Device {
    const Arena& arena;
    const Kernels& kernels;
    Transfers& transfers;
    CUstream stream;

    /// Puts our own kernels for it on the stream.
    void launchFallback(const format::Attention& attention) const {
      for (const format::Call* call : *attention.fallback())
        kernels.launch(std::array{call}, arena, stream);
    }
  };

  /// Adds a trial for each, and is of use once `admission` has settled.
  Attentions(const format::Program& program, const Device& device, Admission& admission);
  ~Attentions();

  /// Whether cuDNN has an admitted engine for it.
  bool covers(const format::Attention& attention) const;
  /// On that engine, or else as its fallback.
  void launch(const format::Attention& attention) const;

private:
  class Library;

  Device device_;
  /// Null unless the program has attention for cuDNN, and cuDNN works.
  std::unique_ptr<Library> library_;
};

} // namespace ingot::cuda
