// The `ingot` tool. Results go to stdout, and progress and errors to stderr.

#include "tools/ingot/commands.h"
#include "tools/shared/command_line.h"
#include "tools/shared/exit_status.h"

#include <fmt/format.h>

int main(int argc, char** argv) {
  using namespace ingot::cli;
  using ingot::Command;
  const Tool tool = {
      "ingot",
      "Ingot compiles a whole training step and runs it.",
      {
          {Command::train, "train", "Train or fine-tune a model", runTrain},
          {Command::eval, "eval", "Measure a model's loss on data", runEval},
          {Command::plan, "plan", "Show what a step will cost, without allocating the model",
           runPlan},
          {Command::compile, "compile", "Write a training step to a file, for ingot-run",
           runCompile},
          {Command::generate, "generate", "Continue a prompt with a trained model", runGenerate},
          {Command::chat, "chat", "Talk to a model through its chat template", runChat},
          {Command::exportModel, "export",
           "Write trained weights as a Hugging Face folder or a state dict", runExport},
          {Command::tokenize, "tokenize", "Print the ids of a text, or write a token file",
           runTokenize},
          {Command::inspect, "inspect",
           "Verify and describe a program, a checkpoint or a token file", runInspect},
          {Command::blame, "blame", "Trace an infinity or a NaN in a saved step to its line",
           runBlame},
          {Command::doctor, "doctor", "Rank a model's layers by their error in 16 bits", runDoctor},
          {Command::report, "report", "Draw a run's log as a web page, or compare several",
           runReport},
      },
      fmt::to_string(fmt::join(ingot::models::ZooModel::presets(), ", "))};
  return exitStatusOf("ingot", [&] { runCommandLine(tool, argc, argv); });
}
