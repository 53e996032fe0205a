// Plays a pipeline's table against a clock.
//
// A stage goes through its actions in order. A message starts when both its ends have reached it
// and the earlier ones in its lane have ended, and travels beside later tasks. A task waits for
// its own inboxes, and before it ends, for the previous message of each of its outboxes.
#pragma once

#include "runtime/base/timetable.h"

#include <functional>
#include <span>

namespace ingot {

/// Is told of each run and each send, with its start and its end.
using PlaybackObserver =
    std::function<void(int stage, const Timetable::Action& action, double start, double end)>;

/// The seconds until the last stage ends, given those of each task and each message (see
/// `messageSeconds`). Without an observer, the cost does not grow with the micro-batches beyond
/// those that fill the pipeline a few times over.
double play(const Timetable& table, int32_t microBatches, std::span<const double> taskSeconds,
            std::span<const double> messageSeconds, const PlaybackObserver& observe = {});

} // namespace ingot
