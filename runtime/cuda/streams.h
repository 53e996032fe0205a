#pragma once

#include "runtime/cuda/context.h"
#include "runtime/format/format.h"

#include <functional>
#include <map>

namespace ingot::cuda {

/// The streams that a program's commands name, and the events that order them.
class Streams {
public:
  using Enqueue = std::function<void(const format::Command&, uint32_t run, CUstream)>;

  /// `main` is the compute stream. That of the collectives is urgent, since other ranks wait for
  /// it.
  Streams(const format::Program& program, CUstream main);

  CUstream streamOf(const format::Command& command) const;

  /// What comes later on `after` waits for all that is on `before`.
  void order(CUstream before, CUstream after) const;
  /// What comes later on the main stream waits for all that is on `side`.
  void rejoin(CUstream side) const { order(side, main_); }

  /// Calls `enqueue` for each run of a command, with a stream that waits for what it names. The
  /// entry follows all that is on the main stream, and precedes what comes later. So a capture of
  /// the main stream takes in the others.
  void enqueue(const format::Entry& entry, const Enqueue& enqueue) const;

private:
  CUstream main_;
  std::map<uint32_t, DriverHandle<CUstream>> sides_;
  /// By a command's position, for those that some command waits for.
  std::map<uint32_t, DriverHandle<CUevent>> ends_;
  DriverHandle<CUevent> border_ = createEvent(CU_EVENT_DISABLE_TIMING);
};

} // namespace ingot::cuda
