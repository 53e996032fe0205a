#include "tests/ranks/launch.h"

#include "tests/support/scratch_folder.h"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <fstream>
#include <iterator>

namespace ingot::test {

namespace {

std::string contentOf(const std::filesystem::path& file) {
  std::ifstream stream(file);
  return {std::istreambuf_iterator<char>(stream), {}};
}

} // namespace

std::vector<std::string> launcher(int ranks, const std::string& folder) {
  std::vector<std::string> words = {"mpirun", "--allow-run-as-root", "--oversubscribe"};
  words.insert(words.end(), {"--bind-to", "none", "-n", std::to_string(ranks)});
  const auto set = [&](const char* name, const std::string& value) {
    words.insert(words.end(), {"--mca", name, value});
  };
  // No other host, even inside a cluster's allocation. Not probing networks also starts faster.
  set("plm", "isolated");
  set("ras", "^slurm");
  set("oob_tcp_if_include", "lo");
  set("pml", "ob1");
  set("btl", "self,vader");
  set("osc", "sm");
  // Launchers that start at the same moment race to make a shared folder.
  set("orte_tmpdir_base", folder);
  set("odls_base_sigkill_timeout", "0");
  return words;
}

JobResult launch(int ranks, const std::vector<std::string>& command) {
  const ScratchFolder folder;
  std::vector<std::string> words = launcher(ranks, folder.path());
  words.insert(words.end(), command.begin(), command.end());
  std::vector<char*> arguments(words.size() + 1);
  for (size_t i = 0; i < words.size(); ++i)
    arguments[i] = words[i].data();

  const std::filesystem::path out = folder.path() / "out";
  const std::filesystem::path err = folder.path() / "err";
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, out.c_str(), O_WRONLY | O_CREAT, 0600);
  posix_spawn_file_actions_addopen(&files, STDERR_FILENO, err.c_str(), O_WRONLY | O_CREAT, 0600);
  pid_t child = 0;
  const int failure =
      posix_spawnp(&child, arguments[0], &files, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&files);
  int status = 0;
  if (failure != 0 || waitpid(child, &status, 0) != child)
    throw std::runtime_error("cannot run mpirun; install Open MPI");
  return {WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status), contentOf(out),
          contentOf(err)};
}

JobResult launchThisTest(int ranks) {
  const testing::TestInfo& test = *testing::UnitTest::GetInstance()->current_test_info();
  return launch(ranks,
                {std::filesystem::read_symlink("/proc/self/exe"), "--gtest_brief=1",
                 "--gtest_output=", "--gtest_color=no",
                 std::string("--gtest_filter=") + test.test_suite_name() + "." + test.name()});
}

bool isLaunched() { return std::getenv("OMPI_COMM_WORLD_SIZE") != nullptr; }

bool ranOnRanks(std::initializer_list<int> counts) {
  if (isLaunched())
    return false;
  for (const int ranks : counts) {
    const JobResult job = launchThisTest(ranks);
    // A filter that matches nothing would succeed too.
    EXPECT_TRUE(job.status == 0 && job.out.find("[  PASSED  ] 1 test") != std::string::npos)
        << "On " << ranks << " ranks, with the status " << job.status << ":\n"
        << job.out << job.err;
  }
  return true;
}

} // namespace ingot::test
