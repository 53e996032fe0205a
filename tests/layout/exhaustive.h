// A search that compiles every layout, to hold the compiler's own against.
#pragma once

#include <fmt/core.h>
#include <gtest/gtest.h>
#include <ingot/ingot.h>
#include <ingot/models/commands.h>

namespace ingot::test {

/// A preset with the flags of `ingot plan`.
struct LayoutCase {
  Program compile(const CompileOptions& options) const {
    RunOptions run = {.compile = options, .cluster = cluster};
    run.set("--accumulate", std::to_string(microBatches));
    run.set("--threads", "1");
    run.compile.planOnly = true;
    return models::compileAhead(model, run);
  }

  LayoutChoice choose() const {
    LayoutChoice choice;
    CompileOptions own = options;
    own.autoLayout = AutoLayout{.onChoice = [&](const LayoutChoice& made) { choice = made; }};
    compile(own);
    return choice;
  }

  /// With its exact peak and its timeline's step; nothing if the compiler refuses it.
  std::optional<LayoutCandidate> measure(LayoutCandidate layout) const {
    try {
      const Program program = compile(layout.appliedTo(options));
      layout.peakBytes = program.plan({.threads = 1}).peakBytes;
      layout.stepMilliseconds = estimate(program, {1, microBatches, cluster}).stepMilliseconds;
      return layout;
    } catch (const InputError&) {
      return std::nullopt;
    }
  }

  /// Every mesh that compiles, with up to four chunks on a stage.
  std::vector<Sharding> meshes() const {
    using enum PipelineSchedule;
    const int ranks = options.sharding.ranks;
    std::vector<Sharding> all = {options.sharding};
    for (const auto axis : {&Sharding::tensorParallel, &Sharding::contextParallel,
                            &Sharding::expertParallel, &Sharding::pipelineParallel}) {
      for (Sharding mesh : std::vector(all))
        for (mesh.*axis = 2; mesh.*axis <= ranks; ++(mesh.*axis))
          if (ranks % (mesh.modelRanks() * mesh.expertParallel) == 0)
            all.push_back(mesh);
    }
    for (Sharding mesh : std::vector(all))
      if (mesh.sequenceParallel = true; mesh.tensorParallel > 1)
        all.push_back(mesh);
    for (Sharding mesh : std::vector(all)) {
      for (const auto& [schedule, chunks] :
           {std::pair{zeroBubble, 0}, {interleaved, 2}, {interleaved, 3}, {interleaved, 4}}) {
        mesh.pipelineSchedule = schedule;
        mesh.pipelineChunks = chunks;
        if (mesh.pipelineParallel > 1)
          all.push_back(mesh);
      }
    }
    std::erase_if(all, [&](const Sharding& mesh) { return !measure({mesh}); });
    return all;
  }

  std::vector<LayoutCandidate> measureAll() const {
    std::vector<LayoutCandidate> all;
    for (Sharding layout : meshes()) {
      const bool hasReplicas = layout.ranks > layout.tensorParallel * layout.pipelineParallel;
      for (int variant = 0; variant < (hasReplicas ? 8 : 1); ++variant) {
        layout.zero = variant % 4;
        layout.reduction = variant < 4 ? Reduction::ordered : Reduction::native;
        for (const Recompute level : {Recompute::none, Recompute::selective, Recompute::full})
          if (const std::optional<LayoutCandidate> measured = measure({layout, level}))
            all.push_back(*measured);
      }
    }
    return all;
  }

  /// With all the memory that any layout needs, and with less and less, down to the least.
  void expectNearTheBest() {
    std::vector<LayoutCandidate> all = measureAll();
    ASSERT_GT(all.size(), 20);
    std::ranges::sort(all, {}, &LayoutCandidate::peakBytes);
    for (const size_t fitting : {all.size(), all.size() / 2, all.size() / 4, all.size() / 16}) {
      cluster.memory = all[fitting - 1].peakBytes;
      const LayoutCandidate best = *std::ranges::min_element(all.begin(), all.begin() + fitting, {},
                                                             &LayoutCandidate::stepMilliseconds);
      const LayoutCandidate chosen = measure(choose().chosen).value();
      fmt::print("in {}: {:.5g} ms with {}; the best of {} takes {:.5g} ms with {}\n",
                 formatBytes(cluster.memory), chosen.stepMilliseconds, chosen.flags(), fitting,
                 best.stepMilliseconds, best.flags());
      EXPECT_LE(chosen.peakBytes, cluster.memory);
      EXPECT_LE(chosen.stepMilliseconds, 1.03 * best.stepMilliseconds);
    }
  }

  models::ModelChoice model;
  CompileOptions options;
  int microBatches = 8;
  Cluster cluster = {};
};

} // namespace ingot::test
