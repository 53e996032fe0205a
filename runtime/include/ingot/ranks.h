// The processes that `mpirun` or `srun` started together. Without a launcher there is one, and MPI
// is never loaded.
//
// The first of these calls starts MPI, which waits for all ranks. A program that uses MPI itself
// must initialise it before then, and finalise it too. One thread at a time may talk to other
// ranks.
#pragma once

#include <functional>

namespace ingot {

/// How long a rank waits for another before it gives up, unless told otherwise.
inline constexpr double kDefaultTimeoutSeconds = 600;

/// From 0.
int thisRank();
int rankCount();
/// Whether this process should print for its job: it is rank 0, or has no others to meet, as the
/// tasks of an `srun` without MPI. It never throws.
bool speaksForJob();

/// Every rank calls this. It runs `work`, which must not talk to other ranks, and returns when all
/// have. If `work` throws on any rank, all throw an error of the same kind with the same message.
void together(const std::function<void()>& work, double timeoutSeconds = kDefaultTimeoutSeconds);

} // namespace ingot
