// The `ingot` tool. Results go to stdout, and progress and errors to stderr.

#include "tools/ingot/commands.h"
#include "tools/shared/exit_status.h"

#include <array>

int main(int argc, char** argv) {
  using namespace ingot::cli;
  return exitStatusOf("ingot", [&] {
    const auto commands = std::to_array<NamedCommand>({
        {"train", "Train a model on text", trainCommand()},
        {"eval", "Measure a model's loss on text", evalCommand()},
        {"plan", "Show what a step will cost, without allocating the model", planCommand()},
        {"compile", "Write a training step to a file, for ingot-run", compileCommand()},
        {"generate", "Continue a prompt with a trained model", generateCommand()},
        {"export", "Write trained weights as a Hugging Face folder", exportCommand()},
        {"tokenize", "Print the ids of a text, or write a token file", tokenizeCommand()},
        {"inspect", "Verify and describe a program or a checkpoint", inspectCommand()},
        {"blame", "Trace an infinity or a NaN in a saved step to its line", blameCommand()},
        {"doctor", "Rank a model's layers by how they fare in 16 bits", doctorCommand()},
        {"report", "Draw a run's log as a web page", reportCommand()},
    });
    if (const Command* command = parseCommandLine(argc, argv, commands))
      command->run();
  });
}
