// The compile cache gives back exactly what compiling would, and no state of its folder is an
// error.
#include "tests/runtime/scratch_files.h"
#include "tests/support/probe.h"

#include <algorithm>
#include <chrono>
#include <fstream>
#include <future>
#include <set>

namespace ingot::test {
namespace {

namespace fs = std::filesystem;

/// A single kernel, and a table of constants that sets the program's size.
Graph tinyGraph(float value = 1, int64_t count = 4, Here here = Here::current()) {
  Graph g;
  g.output("y", g.root().constant({count}, randomValues(count, 1), here) * value);
  return g;
}

Program compileTiny(const CompileOptions& options = {}) { return compile(tinyGraph(), options); }

bool same(const Program& a, const Program& b) { return std::ranges::equal(a.bytes(), b.bytes()); }

class CompileCache : public testing::Test {
protected:
  CompileCache() { set("INGOT_CACHE_DIR", folder.path()); }
  ~CompileCache() override {
    for (const auto& [name, value] : before_)
      value ? setenv(name.c_str(), value->c_str(), 1) : unsetenv(name.c_str());
  }

  /// Until the test ends.
  void set(const char* name, const std::string& value) {
    const char* old = std::getenv(name);
    before_.try_emplace(name, old ? std::optional<std::string>(old) : std::nullopt);
    setenv(name, value.c_str(), 1);
  }

  std::set<fs::path> files() const { return {fs::directory_iterator(folder.path()), {}}; }

  ScratchFiles folder;

private:
  std::map<std::string, std::optional<std::string>> before_;
};

TEST_F(CompileCache, IsReadUnlessTurnedOffOrDumping) {
  const Program program = compileTiny();
  ASSERT_EQ(files().size(), 1);
  // Only the cache could answer with another program.
  const Program other = compile(tinyGraph(2), {.cache = false});
  ASSERT_FALSE(same(other, program));
  other.save(*files().begin());
  EXPECT_TRUE(same(compileTiny(), other));

  EXPECT_TRUE(same(compileTiny({.cache = false}), program));
  const ScratchFolder dumps;
  EXPECT_TRUE(same(compileTiny({.dumpIr = dumps.path()}), program));
  set("INGOT_CACHE_MIB", "0");
  EXPECT_TRUE(same(compileTiny(), program));
  set("INGOT_CACHE_MIB", "1GiB");
  EXPECT_TRUE(mentions(errorOf([] { compileTiny(); }), {"INGOT_CACHE_MIB", "1GiB"}));
  EXPECT_EQ(files().size(), 1);
}

TEST_F(CompileCache, AnotherProgramTakesAGpusKernelsFromItAndGetsTheSameBytes) {
  CompileOptions options = {.device = DeviceKind::cuda, .arch = "sm_90"};
  Graph g;
  g.minimize(sum(tanh(nn::linear(g.root(), g.input("x", f32, {4, 8}), 8))), SGD{});
  compile(g, options);
  const auto kernels = [&] {
    return std::set<fs::path>(fs::directory_iterator(folder / "kernels"), {});
  };
  const std::set<fs::path> before = kernels();
  std::ofstream(*before.begin(), std::ios::app) << "damage";
  // Each kernel that this adds gives the later ones other numbers.
  options.sharding.ranks = 2;
  const Program program = compile(g, options);
  EXPECT_LT(kernels().size() - before.size(), program.plan().kernels);
  options.cache = false;
  EXPECT_TRUE(same(program, compile(g, options)));
}

TEST_F(CompileCache, TellsApartWhateverDecidesAProgram) {
  const std::vector<CompileOptions> options = {{},
                                               {.precision = bf16},
                                               {.fp32Residuals = true},
                                               {.lossScaling = true},
                                               {.memoryBudget = 1_GiB, .threads = 1},
                                               {.memoryBudget = 1_GiB, .threads = 2},
                                               {.memoryBudget = 2_GiB, .threads = 2},
                                               {.arch = "x86-64-v3"},
                                               {.fusion = false},
                                               {.metadata = {{"name", "tiny"}}},
                                               {.sharding = {.ranks = 2}},
                                               {.recompute = Recompute::full}};
  for (int round = 0; round < 2; ++round) {
    for (const CompileOptions& each : options)
      compileTiny(each);
    compile(tinyGraph()); // On another line.
    for (const float value : {2.0F, 3.0F})
      compile(tinyGraph(value));
    EXPECT_EQ(files().size(), options.size() + 3);
  }
}

TEST_F(CompileCache, ReplacesADamagedProgram) {
  const Program program = compileTiny();
  const std::string name = files().begin()->filename();
  const std::string whole = folder.read(name);
  std::string flipped = whole;
  flipped[whole.size() / 2] ^= 1;
  for (const std::string& damaged : {flipped, whole.substr(0, 100), std::string()}) {
    folder.write(name, damaged);
    EXPECT_TRUE(same(compileTiny(), program));
    EXPECT_TRUE(folder.read(name) == whole);
  }
}

TEST_F(CompileCache, DoesWithoutAFolderThatCannotBeWritten) {
  const Program program = compileTiny();
  const fs::path entry = *files().begin();
  fs::remove(entry);
  fs::create_directories(entry / "in the way");
  EXPECT_TRUE(same(compileTiny(), program));
  EXPECT_EQ(files(), std::set{entry});
  set("INGOT_CACHE_DIR", folder.write("file", "") / "cache");
  EXPECT_TRUE(same(compileTiny(), program));
}

TEST_F(CompileCache, IsSharedByCompilersThatRunAtOnce) {
  std::vector<std::future<Program>> programs(4);
  for (auto& program : programs)
    program = std::async(std::launch::async, [] { return compileTiny(); });
  const Program expected = compileTiny({.cache = false});
  for (auto& program : programs)
    EXPECT_TRUE(same(program.get(), expected));
  ASSERT_EQ(files().size(), 1);
  EXPECT_TRUE(same(Program::load(*files().begin()), expected));
}

TEST_F(CompileCache, DropsWhatWasUsedLongestAgoAndNothingThatIsNotItsOwn) {
  set("INGOT_CACHE_MIB", "1");
  // Two of these fit: each holds its table as data, in its first IR and in its last.
  const auto compileLarge = [](float value) { compile(tinyGraph(value, 33'000)); };
  const auto age = [](const fs::path& file, int hours) {
    fs::last_write_time(file, fs::file_time_type::clock::now() - std::chrono::hours(hours));
    return file;
  };
  compileLarge(2);
  const fs::path first = age(*files().begin(), 3);
  compileLarge(3);
  const fs::path second = age(*files().begin() == first ? *files().rbegin() : *files().begin(), 2);
  const fs::path model = age(folder.write("model.ingot", std::string(2_MiB, 'x')), 9);
  const fs::path draft = age(folder.write(first.filename().string() + ".7.part", "x"), 9);
  compileLarge(2);
  compileLarge(4);
  EXPECT_TRUE(fs::exists(first) && fs::exists(model));
  EXPECT_FALSE(fs::exists(second) || fs::exists(draft));
  EXPECT_EQ(files().size(), 3);
}

TEST_F(CompileCache, LiesInTheUsersCacheFolderByDefault) {
  set("INGOT_CACHE_DIR", "");
  set("HOME", folder / "home");
  set("XDG_CACHE_HOME", folder / "xdg");
  compileTiny();
  EXPECT_FALSE(fs::is_empty(folder / "xdg/ingot"));
  set("XDG_CACHE_HOME", "");
  compileTiny();
  EXPECT_FALSE(fs::is_empty(folder / "home/.cache/ingot"));
}

} // namespace
} // namespace ingot::test
