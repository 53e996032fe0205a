// The rows of the table of options that choose a model, or that only a command has a use for. All
// other rows are in training/options/table.cpp.

#include "tools/shared/flags.h"

namespace ingot::cli {

// clang-format off

OptionTable Flags::table() {
  using namespace bindings;
  constexpr unsigned kAll = ~0U;
  constexpr unsigned kCompile = Command::compile | Command::dump;
  constexpr unsigned kCompiling = Command::compiling;
  OptionTable table;
  table.add("Options", {
    {"PROGRAM", text(input, "", PathUse::input), Command::run,
     "The output of `ingot compile`"},
    {"FILE.mlir", text(input, "", PathUse::input), kCompile,
     "A file of --dump-ir to go on from, in place of a model"},
    {"PATH", text(input, "", PathUse::input), Command::inspect,
     "A program, a token file, a checkpoint, or a run's folder for its newest checkpoint"},
    {"REPLAY", text(input, "", PathUse::input), Command::blame,
     "The folder of a step that a run saved"},
    {"LOG", texts(logs, "", Arity::list, PathUse::input), Command::report,
     "The --log of a run, which may still go on; several are compared"},
    {"--config", text(config, "FILE.toml", PathUse::input), kAll,
     "Flags from a file; the command line overrides them"},
    {"--json", toggle(json), kAll & ~(kCompile | Command::exportModel | Command::report),
     "Prints the results as one JSON object"},
    {"-o", text(output, "FILE", PathUse::program), kCompile,
     "Where to write the program"},
    {"-o", text(output, "DIR", PathUse::emptyFolder), Command::exportModel,
     "A new or an empty folder; for a PyTorch module also a .safetensors file"},
    {"-o", text(output, "FILE.bin", PathUse::tokenFile), Command::tokenize,
     "Writes a token file, instead of printing the ids"},
    {"--show", toggle(show), Command::tokenize,
     "Prints the rows as training sees them, with what is learnt marked"},
    {"-o", text(output, "FILE.html", PathUse::report), Command::report,
     "Where to write the page"},
    {"--precision", oneOf(exportType, {"f32", "bf16", "f16", "fp32", "bfloat16", "fp16"},
                                      {f32, bf16, f16, f32, bf16, f16}), Command::exportModel,
     "The type of the exported weights"},
    {"--adapter", toggle(exportsAdapter), Command::exportModel,
     "Writes the adapters as a PEFT folder, in place of the merged model"},
    {"--program", text(reportProgram, "FILE", PathUse::input), Command::report,
     "The run's program, for its memory and its precision"},
    {"--no-cure", toggle(findCure, /*whenOn=*/false), Command::blame,
     "Does not search for an fp32 region that cures the step"},
    {"--rows", whole(rows, 0), Command::doctor,
     "Layers to show; 0: all"},
  });
  table.add("Model", {
    {"--model", text(model.name, "NAME|PATH"), kCompiling | Command::exportModel | Command::tokenize,
     "A preset, a Hugging Face folder or a .pt2 file (default: that of the weights, or gpt-tiny)"},
    {"--eval-model", text(model.evalModel, "FILE.pt2", PathUse::input), kCompiling & ~Command::generating,
     "The module of --model FILE.pt2, exported after module.eval(), for evaluation"},
    {"--set", texts(model.settings, "KEY=VALUE", Arity::repeated), kCompiling | Command::exportModel,
     "Overrides layers, heads, width, dropout...; repeatable"},
    {"--seq", whole(model.seq, 1), kCompiling | Command::tokenize,
     "Sequence length (default: the model's)"},
    {"--batch", whole(model.batch, 1), kCompiling,
     "Micro-batch size, in samples (default: the model's)"},
    {"--documents", toggle(model.documents), kCompiling,
     "Sequence packing; train and eval turn it on if their data has documents"},
    {"--from-scratch", toggle(model.fromScratch), kCompiling,
     "Takes a folder's model without its weights"},
    {"--lora", whole(model.loraRank, 1), kCompiling,
     "Freezes the model, and trains a LoRA adapter of rank N on each linear layer"},
    {"--lora-alpha", real(model.loraAlpha, 1e-6), kCompiling,
     "Scales the adapters by X / rank (default: the rank)"},
    {"--lora-targets", texts(model.loraTargets, "NAME", Arity::list), kCompiling,
     "The layers that get adapters: PEFT's names such as q_proj, or paths (default: all-linear)"},
    {"--lora-dropout", real(model.loraDropout, 0, 1), kCompiling,
     "Drops the adapters' inputs with this probability (default: 0)"},
  });
  std::ranges::move(options.table(), std::back_inserter(table));
  table.add("Debugging", {
    {"--profile-rows", whole(rows, 0), Command::training,
     "Rows in each table of --profile; 0: all"},
  });
  return table;
}

// clang-format on

} // namespace ingot::cli
