#include "tests/simulated_gpu/ptx/module.h"

#include "tests/simulated_gpu/ptx/reconvergence.h"

#include <algorithm>

namespace ingot::sim {

namespace {

void placeVariables(Kernel& kernel, std::span<const syntax::Variable> variables, Symbols& symbols) {
  std::vector<std::string_view> dynamic;
  uint32_t dynamicAlignment = 1;
  for (const syntax::Variable& variable : variables) {
    if (variable.space == Space::shared && variable.bytes == 0) {
      dynamic.push_back(variable.name);
      dynamicAlignment = std::max(dynamicAlignment, variable.alignment);
    } else if (variable.space != Space::global) {
      Segments& segments = variable.space == Space::shared  ? kernel.shared
                           : variable.space == Space::local ? kernel.local
                                                            : kernel.parameters;
      symbols[variable.name] = segments.add(variable.bytes, variable.alignment);
    }
  }
  const uint32_t address = kernel.shared.add(0, dynamicAlignment);
  for (const std::string_view name : dynamic)
    symbols[name] = address;
}

void decodeStatements(Kernel& kernel, std::span<const syntax::Statement> statements,
                      const Symbols& symbols) {
  Symbols labels;
  for (size_t index = 0; index < statements.size(); ++index)
    if (!statements[index].label.empty())
      labels[statements[index].label] = index;

  Decoder decoder(kernel, symbols, labels);
  std::vector<uint32_t> ends;
  for (const syntax::Statement& statement : statements) {
    decoder.decode(statement);
    ends.push_back(kernel.code.size());
  }
  kernel.code.push_back({.flow = Flow::exit});
  for (Instruction& instruction : kernel.code)
    if (instruction.flow == Flow::branch)
      instruction.immediate = ends[instruction.immediate];
  rankForReconvergence(kernel.code);
}

} // namespace

Module::Module(std::string text, DeviceMemory& memory) : text_(std::move(text)), memory_(memory) {
  const syntax::Module parsed = syntax::parse(text_);
  version_ = parsed.version;
  target_ = parsed.target;
  exclusive_ = parsed.exclusive;
  for (const syntax::Entry& entry : parsed.entries) {
    std::vector<syntax::Variable> variables = entry.variables;
    for (const syntax::Variable& variable : parsed.variables)
      if (entry.mentioned.contains(variable.name))
        variables.push_back(variable);
    kernels_.push_back(decodeKernel(entry, variables));
  }
}

Module::~Module() {
  for (const auto& [name, address] : globals_)
    memory_.release(address);
}

void Module::placeGlobal(const syntax::Variable& variable) {
  if (variable.bytes == 0 || globals_.contains(variable.name))
    return;
  const uint64_t address = globals_[variable.name] = memory_.allocate(variable.bytes);
  std::byte* bytes = memory_.find(address, variable.bytes);
  std::fill_n(bytes, variable.bytes, std::byte{0});
  std::ranges::copy(variable.initial, bytes);
}

Kernel Module::decodeKernel(const syntax::Entry& entry,
                            std::span<const syntax::Variable> variables) {
  for (const syntax::Variable& variable : variables)
    if (variable.space == Space::global)
      placeGlobal(variable);

  Kernel kernel{.name = std::string(entry.name),
                .source = text_,
                .registers = static_cast<Register>(entry.registers + std::size(kSpecialRegisters)),
                .firstSpecial = entry.registers,
                .largestBlock = entry.largestBlock,
                .requiredBlock = entry.requiredBlock};
  Symbols symbols = globals_;
  placeVariables(kernel, variables, symbols);
  decodeStatements(kernel, entry.statements, symbols);
  return kernel;
}

} // namespace ingot::sim
