// Bad usage and bad input: one clear message and status 2.

#include "tests/runtime/cuda/knob.h"
#include "tests/tools/tool.h"

namespace ingot::test {
namespace {

using testing::HasSubstr;
using Usage = ToolTest;

TEST_F(Usage, HelpListsWhatWorks) {
  EXPECT_THAT(succeed("--help").out, HasSubstr("plan"));
  EXPECT_THAT(succeed("--version").out, testing::StartsWith("ingot "));
  const std::string help = succeed("train --help").out;
  EXPECT_THAT(help, HasSubstr("--weight-decay"));
  EXPECT_THAT(help, HasSubstr("--zero"));
}

TEST_F(Usage, UnknownNames) {
  expectRefused("", "choose from: train, eval, plan");
  expectRefused("trian", "unknown command 'trian'");
  expectRefused("train --data text.txt --stpes 3", "unknown flag '--stpes'");
  expectRefused("plan gpt2", "unexpected argument 'gpt2'");
  expectRefused("plan --lr=1", "--lr goes after `ingot train`");
  expectRefused("plan --model gpt5", "unknown model 'gpt5'; choose from: gpt-tiny");
  expectRefused("plan --set depth=3", "unknown setting 'depth'");
  expectRefused("plan --arch z80" + kTinyModel, "z80");
  expectRefused("plan --device tpu", "cuda");
  expectRefused("plan --arch sm_90", "--arch 'sm_90' is a GPU; add --device cuda");
}

TEST_F(Usage, CudaWithoutAGpuGetsOneMessage) {
  const Knob hidden("CUDA_VISIBLE_DEVICES", "");
  expectRefused("train --data text.txt --device cuda --arch sm_90", "cannot use CUDA: ");
  expectRefused("eval --data text.txt --device cuda", "cannot use CUDA: ");
}

TEST_F(Usage, OffloadTakesAListOrNothing) {
  for (const std::string kinds : {"weights", "optimizer,", "all,none"})
    expectRefused("plan --offload " + kinds, "--offload '" + kinds + "' must be all, none, or");
  expectRefused("plan --offload --host-arch znver3", "only a GPU's program has a host");
  const auto said = testing::HasSubstr("in the host's memory already");
  EXPECT_THAT(succeed("plan --offload" + kTinyModel).out, said);
  EXPECT_THAT(succeed("plan --offload --offload=false" + kTinyModel).out, testing::Not(said));
}

TEST_F(Usage, BadValues) {
  for (const std::string flag : {"--steps 0",
                                 "--steps -1",
                                 "--steps 1.5",
                                 "--steps 99999999999999999999",
                                 "--seed -1",
                                 "--threads 5000",
                                 "--batch 0",
                                 "--seq 8x",
                                 "--accumulate 0",
                                 "--lr nan",
                                 "--lr -1",
                                 "--lr 1e39",
                                 "--beta2 1",
                                 "--clip inf",
                                 "--val-fraction 1",
                                 "--loss-scale 0",
                                 "--precision f64",
                                 "--fusion maybe",
                                 "--memory-budget 2parsecs",
                                 "--recompute most",
                                 "--zero 4",
                                 "--reduction any",
                                 "--bucket-size -1",
                                 "--set layers"}) {
    const size_t space = flag.find(' ');
    expectRefused("train --data text.txt " + flag,
                  flag.substr(0, space) + " '" + flag.substr(space + 1) + "' must be");
  }
  expectRefused("train --data text.txt --steps", "missing; see `ingot train --help`");
  expectRefused("train --data text.txt --log ''", "must not be empty");
  expectRefused("train --data text.txt --set heads=3", "3 heads");
}

TEST_F(Usage, FlagsThatWouldHaveNoEffect) {
  expectRefused("train --data text.txt --lr 1e-4 --min-lr 1e-3", "--min-lr");
  expectRefused("train --data text.txt --val-fraction 0 --eval-every 5", "needs validation data");
  expectRefused("train --data text.txt --eval-batches 5", "needs --eval-every");
  expectRefused("train --data text.txt --val-data text.txt --val-fraction 0.2", "one of them");
  expectRefused("train --data random --val-fraction 0.2", "needs text");
  expectRefused("train --data text.txt --top-k 5", "need --sample");
  for (const std::string flag : {"--save-every 1", "--keep 1", "--resume"})
    expectRefused("train --data text.txt " + flag, "needs --out");
  expectRefused("generate", "--weights is missing");
  expectRefused("eval --data random", "--eval-batches");
}

TEST_F(Usage, ALayoutThatDoesNotDivide) {
  expectRefused("plan --ranks 4 --tensor-parallel 3", "does not divide");
  expectRefused("compile -o step.ingot --ranks 4 --expert-parallel 3", "does not divide");
  expectRefused("train --data text.txt --sequence-parallel", "needs a tensor parallelism");
  expectRefused("train --data text.txt --ranks 2", "`mpirun -n 2`");
}

TEST_F(Usage, BadData) {
  folder.write("empty.txt", "");
  folder.write("short.txt", "Too short.");
  folder.write("tokens.bin", std::string(2000, 'x'));
  shell("mkdir mixed && cp text.txt tokens.bin mixed");
  for (const std::string command : {"train", "eval"}) {
    expectRefused(command, "--data is missing");
    expectRefused(command + " --data missing.txt", "'missing.txt': No such file");
    expectRefused(command + " --data text.txt empty.txt", "'empty.txt' is empty");
    expectRefused(command + " --data short.txt", "'short.txt' is too short");
    expectRefused(command + " --data mixed", "data of two kinds");
    expectRefused(command + " --data tokens.bin", "token file");
    expectRefused(command + " --data text.txt random", "either files or random");
    expectRefused(command + " --data text.txt --set vocab=100", "vocabulary of 100");
  }
  expectRefused("train --data text.txt --seq 512", "too short to split");
  expectRefused("train --data text.txt --val-data short.txt", "'short.txt' is too short");
  expectRefused("train --data text.txt --set vocab=110 --sample 9 --prompt z", "the prompt holds");
}

TEST_F(Usage, ALogThatCannotBeWritten) {
  expectRefused("train --data text.txt --log missing/log", "cannot write 'missing/log'");
  expectRefused("train --data text.txt --log ./text.txt", "would overwrite what --data names");
  EXPECT_EQ(folder.read("text.txt").size(), 2000);
}

TEST_F(Usage, AGraphTooLongToCompile) {
  for (const std::string command : {"plan", "compile -o step.ingot", "train --data random"})
    expectRefused(command + " --set layers=1073741824",
                  "layers must be a whole number from 1 to 4096");
  expectRefused("plan --model dlrm-tiny --set tables=1073741824", "from 1 to 4096");
  expectRefused("plan --model unet-tiny --set stages=1073741824", "from 1 to 4096");
  expectRefused("plan --model lstm-tiny --seq 1073741824", "at most 1048576 steps");
}

TEST_F(Usage, AModelTooBigForMemory) {
  const std::string train = "train --data random" + kTinyModel;
  expectRefused(train + " --set layers=4096 --set width=65536", "is available");
  expectRefused(train + " --set width=1000000", "is available");
  expectRefused(train + " --set width=1024 --batch 1000000 --seq 1024", "is available");
  expectRefused(train + " --memory-budget 1KiB", "budget");
}

TEST_F(Usage, BadConfigurationFiles) {
  folder.write("typo.toml", "stpes = 3\n");
  folder.write("value.toml", "steps = \"many\"\n");
  folder.write("section.toml", "[train]\nsteps = 3\n");
  expectRefused("train --config missing.toml", "cannot read the configuration file");
  expectRefused("train --config typo.toml", "in 'typo.toml': unknown key 'stpes'");
  expectRefused("train --config value.toml", "in 'value.toml': --steps 'many' must be");
  expectRefused("train --config section.toml", "the section 'train'");
  folder.write("marked.toml", "\xef\xbb\xbfsteps = -1\r\n");
  expectRefused("train --config marked.toml", "--steps '-1' must be");
}

} // namespace
} // namespace ingot::test
