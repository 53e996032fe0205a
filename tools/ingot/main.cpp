// The `ingot` tool. Results go to stdout, and progress and errors to stderr.

#include "tools/ingot/commands.h"

#include <ingot/error.h>

#include <array>
#include <cstdio>
#include <new>

namespace {

using namespace ingot;

constexpr int kFailed = 1;
constexpr int kBadInput = 2;

void run(int argc, const char* const* argv) {
  const auto train = cli::trainCommand();
  const auto eval = cli::evalCommand();
  const auto plan = cli::planCommand();
  const auto commands = std::to_array<cli::NamedCommand>({
      {"train", "Train a model on text", train.get()},
      {"eval", "Measure a model's loss on text", eval.get()},
      {"plan", "Show what a step will cost, without allocating the model", plan.get()},
  });
  if (const cli::Command* command = cli::parseCommandLine(argc, argv, commands))
    command->run();
  if (std::fflush(stdout) != 0)
    throw Error("cannot write the results to standard output");
}

int fail(int status, const char* message) {
  std::fprintf(stderr, "ingot: %s\n", message);
  return status;
}

} // namespace

int main(int argc, char** argv) {
  try {
    run(argc, argv);
    return 0;
  } catch (const InputError& error) {
    return fail(kBadInput, error.what());
  } catch (const std::bad_alloc&) {
    return fail(kFailed, "out of memory");
  } catch (const std::exception& error) {
    return fail(kFailed, error.what());
  }
}
