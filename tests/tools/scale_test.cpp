// What must not grow: memory with the steps, with the corpus or with a header's claims.

#include "tests/tools/tool.h"

#include <fmt/core.h>
#include <ingot/types.h>

namespace ingot::test {
namespace {

class Scale : public ToolTest {
protected:
  /// A child's peak starts at its parent's, so a small process stands between the two.
  double peakOf(const std::string& arguments, int status = 0) const {
    Process process = startShell(
        "exec python3 -S -c 'import os, sys; _, status, usage = os.wait4(os.spawnvp(os.P_NOWAIT, "
        "sys.argv[1], sys.argv[1:]), 0); print(usage.ru_maxrss, file=open(\".peak\", \"w\")); "
        "sys.exit(os.waitstatus_to_exitcode(status))' " +
        commandFor(arguments));
    EXPECT_EQ(process.wait(), status) << folder.read(".started.err");
    return std::stod(folder.read(".peak")) * 1024;
  }

  /// So that no compiler counts.
  void compileStep() const { succeed("compile -o step.ingot" + kTinyModel); }
};
using LongScale = Scale;

#ifndef INGOT_SANITIZE // ASan holds on to what was freed.

std::string withLength(const std::string& header, std::optional<uint64_t> claimed = {}) {
  const uint64_t length = claimed.value_or(header.size());
  return std::string(reinterpret_cast<const char*>(&length), sizeof length) + header;
}

TEST_F(Scale, AHeaderThatClaimsATerabyteCostsNothing) {
  const std::string entry =
      R"({"w": {"dtype": "F32", "shape": [274877906944], "data_offsets": [0, 1099511627776]}})";
  folder.write("long.safetensors", withLength("{}", 1024_GiB));
  folder.write("large.safetensors", withLength(entry));
  compileStep();
  for (const std::string file : {"long.safetensors", "large.safetensors"}) {
    EXPECT_LT(peakOf("ingot-run step.ingot --data random --weights " + file, 2), 100e6);
    EXPECT_THAT(folder.read(".started.err"), testing::HasSubstr("not a sound safetensors file"));
  }
}

TEST_F(Scale, MicroBatchesStayWithinThePlanAndAConstant) {
  // The constant of docs/memory.md. Each micro-batch has 4.6 MiB of images, or 37.
  constexpr double kBesideThePlan = 32_MiB;
  for (const auto& [batch, counts] : {std::pair(8, std::array{3, 30}), {64, {1, 3}}}) {
    const std::string model = fmt::format(
        " --model vit-tiny --set image=224 --set patch=32 --set layers=1 --threads 1 --batch {}",
        batch);
    succeed("compile -o step.ingot" + model);
    const double planned = parseNumbers(succeed("plan --json" + model).out).at("peak_bytes");
    for (const int count : counts)
      EXPECT_LE(peakOf(fmt::format("ingot-run step.ingot --data random --steps 2 --threads 1 "
                                   "--accumulate {}",
                                   count)),
                planned + kBesideThePlan)
          << batch << " x " << count;
  }
}

TEST_F(LongScale, TwentyThousandStepsTakeTheMemoryOfTwoHundred) {
  compileStep();
  const auto peakAfter = [&](int steps) {
    return peakOf(
        fmt::format("ingot-run step.ingot --data text.txt --steps {0} --log log{0} "
                    "--tensorboard board{0} --eval-every 50 --out run{0} --save-every 100",
                    steps));
  };
  EXPECT_NEAR(peakAfter(20000), peakAfter(200), 1_MiB);
}

TEST_F(LongScale, TenTimesTheCheckpointsTakeNoMoreMemory) {
  compileStep();
  const auto peakAfter = [&](int steps) {
    return peakOf(fmt::format(
        "ingot-run step.ingot --data text.txt --steps {0} --out run{0} --save-every 1 --keep 0",
        steps));
  };
  EXPECT_NEAR(peakAfter(1000), peakAfter(100), 1_MiB);
}

TEST_F(LongScale, ACorpusTenTimesTheSizeTakesNoMoreMemory) {
  compileStep();
  const auto peakOn = [&](const std::string& file, const std::string& line, int64_t bytes) {
    shell(fmt::format("yes '{}' | head -n {} > {}", line, bytes / std::ssize(line), file));
    return peakOf("ingot-run step.ingot --steps 3000 --val-fraction 0 --data " + file);
  };
  const std::string line = "The quick brown fox jumps over the lazy dog.";
  EXPECT_LE(peakOn("large.txt", line, 400_MiB), peakOn("small.txt", line, 40_MiB) + 2_MiB);
}

TEST_F(LongScale, TenTimesAnArrayOfRecordsInGzipTakesNoMoreMemory) {
  compileStep();
  const auto peakOn = [&](int records) {
    shell(fmt::format(R"((echo [; yes '{0},' | head -n {1}; echo '{0}]') | gzip -1 > a.json.gz)",
                      R"({"text": "The quick brown fox jumps over the lazy dog."})", records));
    return peakOf("ingot-run step.ingot --steps 300 --val-fraction 0 --data a.json.gz");
  };
  EXPECT_LE(peakOn(500'000), peakOn(50'000) + 2_MiB);
}

TEST_F(LongScale, OneLongWordTakesMemoryNearItsSize) {
  std::filesystem::copy("fixtures/tokenizer.json", folder.path());
  const auto peakOn = [&](size_t spaces) {
    shell(fmt::format("head -c {} /dev/zero | tr '\\0' ' ' > spaces.txt", spaces));
    return peakOf("tokenize --tokenizer tokenizer.json --data spaces.txt -o spaces.bin");
  };
  EXPECT_LE(peakOn(20_MiB), peakOn(1) + (2 * 20_MiB));
}

TEST_F(LongScale, TenTimesTheSamplesTakeNoMoreMemory) {
  succeed("compile -o step.ingot --model vae-tiny --set image=16");
  const auto peakOn = [&](int64_t samples) {
    const int64_t bytes = samples * 16 * 16 * 4;
    const std::string header = withLength(fmt::format(
        R"({{"images": {{"dtype": "F32", "shape": [{}, 16, 16, 1], "data_offsets": [0, {}]}}}})",
        samples, bytes));
    std::filesystem::resize_file(folder.write("zeros.safetensors", header), header.size() + bytes);
    return peakOf("ingot-run step.ingot --steps 500 --val-fraction 0 --data zeros.safetensors");
  };
  EXPECT_LE(peakOn(400'000), peakOn(40'000) + 2_MiB);
}

#endif

} // namespace
} // namespace ingot::test
