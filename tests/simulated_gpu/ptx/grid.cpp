#include "tests/simulated_gpu/ptx/grid.h"

#include "tests/simulated_gpu/ptx/warp.h"

#include <algorithm>
#include <numeric>
#include <random>
#include <utility>

namespace ingot::sim {

namespace {

/// True if all the warps wait at one barrier, and false if all have exited.
bool meetAtBarrier(const std::vector<Warp*>& warps) {
  const auto waiting = std::ranges::find_if(warps, &Warp::barrier);
  if (waiting == warps.end())
    return false;
  for (const Warp* other : warps) {
    const Instruction* barrier = other->barrier();
    if (barrier == (*waiting)->barrier())
      continue;
    const std::string fate =
        barrier ? fmt::format("waits at PTX line {}", barrier->line) : "has exited";
    (*waiting)->fault(CUDA_ERROR_LAUNCH_FAILED, 0,
                      fmt::format("divergent barrier: thread {} {}", other->thread(0), fate));
  }
  return true;
}

void runBlock(Block& block, std::vector<Warp*>& warps, std::minstd_rand& random) {
  block.shared.startBlock();
  for (Warp* warp : warps)
    warp->start();
  do {
    block.shared.syncBlock();
    block.lastVotes = std::exchange(block.votes, 0);
    std::ranges::shuffle(warps, random);
    for (Warp* warp : warps)
      warp->run();
  } while (meetAtBarrier(warps));
}

} // namespace

void runGrid(const Kernel& kernel, const Launch& launch, DeviceMemory& memory,
             Statistics& statistics, uint64_t seed) {
  const auto threads = static_cast<uint32_t>(launch.block.count());
  Segments segments = kernel.shared;
  segments.resizeLast(launch.dynamicSharedBytes);
  Block block{.kernel = kernel,
              .launch = launch,
              .global = memory,
              .statistics = statistics,
              .sharedSegments = segments,
              .shared = SharedMemory(segments.totalBytes(), kernel.sharedGranule, threads)};

  std::vector<Warp> warps;
  const uint32_t count = (threads + kWarpSize - 1) / kWarpSize;
  warps.reserve(count);
  std::vector<Warp*> order(count);
  for (uint32_t index = 0; index < count; ++index)
    order[index] = &warps.emplace_back(block, index);

  // Steps of a size coprime to the number of blocks visit each of them once.
  std::minstd_rand random(seed);
  const uint64_t blocks = launch.grid.count();
  uint64_t step = random() % blocks;
  while (std::gcd(step, blocks) != 1)
    ++step;
  for (uint64_t done = 0, next = random() % blocks; done < blocks; ++done) {
    block.position = launch.grid.at(next);
    runBlock(block, order, random);
    next = (next + step) % blocks;
  }
}

} // namespace ingot::sim
