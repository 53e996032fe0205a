#include "tests/runtime/refusal.h"
#include "tests/runtime/scratch_files.h"
#include "tests/runtime/toy_program.h"

#include <ingot/trainer.h>

#include <algorithm>

namespace ingot::test {
namespace {

using format::ProgramT;
using testing::ElementsAre;
using testing::HasSubstr;

format::CallT& firstCall(ProgramT& program) {
  return *program.entries[0]->commands[0]->action.AsLaunch()->calls[0];
}

TEST(Program, DescribesItself) {
  const Program program = pack(toyTraining());
  const auto named = [](const char* name) { return testing::Field(&TensorInfo::name, name); };
  EXPECT_THAT(program.inputs(), ElementsAre(named("ids"), named("labels")));
  EXPECT_EQ(program.inputs()[0].shape, (Shape{2, 3}));
  EXPECT_EQ(program.inputs()[0].dtype, i32);
  EXPECT_THAT(program.parameters(), ElementsAre(named("frozen"), named("weights")));
  EXPECT_THAT(program.steps(), ElementsAre("train"));

  const std::vector<GroupInfo> groups = program.groups();
  ASSERT_EQ(groups.size(), 1);
  EXPECT_THAT(groups[0].parameters, ElementsAre("weights"));
  EXPECT_EQ(groups[0].rate, 2);
  EXPECT_EQ(groups[0].weightDecay, 0.25);
  EXPECT_REFUSED("no step 'critic'; it has 'train'", program.groups("critic"));
}

TEST(Program, PlansAStepOrAPrediction) {
  const ProgramT toy = toyTraining();
  const format::SpaceT& space = *toy.spaces[0];
  const Plan plan = pack(toy).plan({.threads = 3, .microBatches = 4});
  EXPECT_EQ(plan.parameters, 258);
  EXPECT_EQ(plan.stateBytes, space.state_bytes);
  EXPECT_EQ(plan.activationBytes, space.transient_bytes + (3 * space.scratch_bytes));
  EXPECT_EQ(plan.peakBytes, plan.stateBytes + plan.activationBytes);
  EXPECT_EQ(plan.launches, (4 * 2) + 1);
  EXPECT_EQ(plan.flops, (4 * 100) + 7);
  EXPECT_EQ(pack(toySampling()).plan().flops, 9);
  EXPECT_REFUSED("-1 threads", pack(toy).plan({.threads = -1}));
  EXPECT_REFUSED("at least one micro-batch", pack(toy).plan({.microBatches = 0}));
}

TEST(Program, RefusesWhatIsMalformed) {
  using format::Buffer;
  const std::pair<const char*, void (*)(ProgramT&)> faults[] = {
      {"format version 2", [](ProgramT& p) { p.version = 2; }},
      {"format version 99", [](ProgramT& p) { p.version = 99; }},
      {"one memory space", [](ProgramT& p) { p.spaces.clear(); }},
      {"impossibly large", [](ProgramT& p) { p.spaces[0]->transient_bytes = UINT64_MAX; }},
      {"scratch is misaligned", [](ProgramT& p) { p.spaces[0]->scratch_bytes = 8; }},
      {"outside its space ('weights')", [](ProgramT& p) { p.spaces[0]->state_bytes -= 1; }},
      {"outside its space", [](ProgramT& p) { p.spaces[0]->transient_bytes -= 1; }},
      {"outside its space", [](ProgramT& p) { firstCall(p).arguments[0] = Buffer(0, -64, 128); }},
      {"outside its space", [](ProgramT& p) { firstCall(p).arguments[0] = Buffer(1, 0, 4); }},
      {"tensor is misaligned",
       [](ProgramT& p) { *p.states[0]->tensor->buffer = Buffer(0, 4, 60); }},
      {"kernel does not exist", [](ProgramT& p) { firstCall(p).kernel = p.kernels.size(); }},
      {"too many tasks", [](ProgramT& p) { firstCall(p).tasks = uint64_t{1} << 32U; }},
      {"module does not exist", [](ProgramT& p) { p.modules.clear(); }},
      {"location does not exist", [](ProgramT& p) { p.entries[1]->checks[0]->location = 1; }},
      {"command is unknown", [](ProgramT& p) { p.entries[0]->commands[0]->action.Reset(); }},
      {"impossible bounds", [](ProgramT& p) { p.entries[0]->repeats = {{0, 99, 2}}; }},
      {"impossible bounds", [](ProgramT& p) { p.entries[0]->repeats = {{0, 1, 2}, {0, 1, 2}}; }},
      {"more than 2^27", [](ProgramT& p) { p.entries[0]->repeats = {{0, 1, 1U << 28U}}; }},
      {"moves out of its space",
       [](ProgramT& p) { p.entries[0]->commands[0]->windows = {{0, 4, -4, 2, false}}; }},
      {"moves out of its space",
       [](ProgramT& p) { p.entries[0]->commands[0]->windows = {{0, 4, 4, 1U << 30U, true}}; }},
      {"moves out of its space",
       [](ProgramT& p) { p.entries[0]->commands[0]->windows = {{0, 4, 4, 0, false}}; }},
      {"tensor is missing", [](ProgramT& p) { p.states[0]->tensor.reset(); }},
      {"buffer is missing", [](ProgramT& p) { p.entries[1]->checks[0]->value.reset(); }},
      {"larger than its buffer", [](ProgramT& p) { p.entries[1]->inputs[0]->shape = {7}; }},
      {"impossible shape", [](ProgramT& p) { p.entries[1]->inputs[0]->shape = {-1, -6}; }},
      {"impossible shape", [](ProgramT& p) { p.entries[1]->inputs[0]->shape = {INT64_MAX}; }},
      {"unknown type", [](ProgramT& p) { p.states[0]->tensor->element = format::Element{9}; }},
      {"constant is larger", [](ProgramT& p) { p.constants[0]->bytes.push_back(0); }},
      {"not sorted", [](ProgramT& p) { p.states[0]->tensor->name = "z"; }},
      {"entry point does not exist", [](ProgramT& p) { p.predict = -2; }},
      {"entry does not exist", [](ProgramT& p) { p.steps[0]->apply = 99; }},
      {"state does not exist", [](ProgramT& p) { p.steps[0]->gradients[0]->state = 99; }},
      {"lacks a report ('Updates')", [](ProgramT& p) { p.steps[0]->reports.pop_back(); }},
      {"has no rate", [](ProgramT& p) { p.steps[0]->hyperparameters.clear(); }},
      {"control state", [](ProgramT& p) { p.random_stream = p.micro_batch; }},
      {"control state", [](ProgramT& p) { p.piece = p.random_stream; }},
      {"first values have no entry point", [](ProgramT& p) { p.states.back()->initial = 0; }},
      {"first values are no piece",
       [](ProgramT& p) {
         p.states.back()->tensor->element = format::Element::BF16;
         p.states.back()->initial = 1;
       }},
      {"copy does not exist", [](ProgramT& p) { p.states.back()->copy = 99; }},
      {"copy does not fit", [](ProgramT& p) { p.states.back()->copy = 0; }},
  };
  for (const auto& [message, damage] : faults) {
    ProgramT program = toyTraining();
    damage(program);
    EXPECT_REFUSED(message, pack(program));
  }
}

TEST(Program, ReadsNothingOutOfBoundsWhicheverByteIsDamaged) {
  ProgramT toy = toyTraining();
  toy.modules[0]->image.clear();
  const std::vector<uint8_t> sound = serialize(toy);
  size_t refused = 0;
  for (size_t position = 0; position < sound.size(); ++position) {
    std::vector<uint8_t> bytes = sound;
    bytes[position] ^= 1U << (position % 8);
    try {
      const Program program(bytes);
      program.plan({.threads = 1});
      program.inputs();
      program.groups();
    } catch (const InputError&) {
      ++refused;
    }
  }
  EXPECT_GT(refused, sound.size() / 2);
  EXPECT_REFUSED("not an Ingot program", Program({}));
  EXPECT_REFUSED("damaged", Program({sound.begin(), sound.begin() + 100}));
}

TEST(ProgramFile, RoundTripsAndReplacesAnOlderFile) {
  const ScratchFiles folder;
  const Program program = pack(toyTraining());
  EXPECT_REFUSED("no program", program.save(folder.write("toy.ingot", std::string(1_MiB, 'x'))));
  program.save(folder.write("toy.ingot", "....INGT" + std::string(1_MiB, 'x')));
  EXPECT_TRUE(std::ranges::equal(Program::load(folder / "toy.ingot").bytes(), program.bytes()));
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder.path()), {}), 1);
}

TEST(ProgramFile, DamageIsDetected) {
  const ScratchFiles folder;
  pack(toyTraining()).save(folder / "toy.ingot");
  std::string bytes = folder.read("toy.ingot");
  const auto load = [&](const std::string& content) {
    Program::load(folder.write("bad", content));
  };
  EXPECT_REFUSED("checksum", load(bytes.substr(0, bytes.size() - 1)));
  EXPECT_REFUSED("checksum", load(bytes.substr(0, 8)));
  // In the machine code, which no verifier can judge.
  bytes[bytes.find("ELF") + 1000] ^= 1;
  EXPECT_REFUSED("checksum", load(bytes));
  EXPECT_REFUSED("empty", load(""));
  EXPECT_REFUSED("not an Ingot program", load("To be, or not to be"));
  EXPECT_REFUSED("No such file", Program::load(folder / "missing"));
}

TEST(ProgramFile, AFailedSaveLeavesNothingBehind) {
  const ScratchFiles folder;
  std::filesystem::create_directory(folder / "taken");
  EXPECT_REFUSED("cannot write", pack(toyTraining()).save(folder / "taken"));
  EXPECT_REFUSED("cannot write", pack(toyTraining()).save(folder / "missing/toy.ingot"));
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder.path()), {}), 1);
}

TEST(Loading, RefusesCodeThatCannotRunHere) {
  const std::pair<const char*, void (*)(ProgramT&)> faults[] = {
      {"compiled for riscv64", [](ProgramT& p) { p.modules[0]->machine = "riscv64"; }},
      {"this CPU lacks avx1024", [](ProgramT& p) { p.modules[0]->features = {"avx1024"}; }},
      {"cannot load", [](ProgramT& p) { p.modules[0]->image.resize(10); }},
      {"lacks the kernel 'absent'", [](ProgramT& p) { p.kernels[0]->name = "absent"; }},
  };
  for (const auto& [message, damage] : faults) {
    ProgramT program = toyTraining();
    damage(program);
    EXPECT_REFUSED(message, Trainer(pack(program)));
  }
}

TEST(Loading, RefusesAPlanLargerThanMemory) {
  ProgramT toy = toyTraining();
  toy.spaces[0]->transient_bytes = 2048 * 1024_GiB;
  EXPECT_THAT(errorOf([&] { const Trainer trainer(pack(toy)); }),
              testing::AllOf(HasSubstr("needs 2.00 PiB"), HasSubstr("iB is available")));
}

} // namespace
} // namespace ingot::test
