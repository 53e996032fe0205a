#include "tests/opinfo/samples.h"

#include "importer/ops/table.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <fstream>

namespace ingot::test {
namespace {

using importer::ExportedProgram;
using Json = nlohmann::json;

Numbers numbersIn(const std::filesystem::path& file) {
  Numbers all(std::filesystem::file_size(file) / sizeof(double));
  std::ifstream(file, std::ios::binary)
      .read(reinterpret_cast<char*>(all.data()), std::ssize(all) * std::streamsize{sizeof(double)});
  return all;
}

Numbers partOf(const Numbers& all, const Json& range) {
  const auto start = all.begin() + range.at(0).get<int64_t>();
  return {start, start + range.at(1).get<int64_t>()};
}

void readNumbers(Sample& sample, const Json& record, const Numbers& all) {
  const auto expected = [&](const Json& pair) {
    return Expected{partOf(all, pair.at("single")), partOf(all, pair.at("exact"))};
  };
  for (const Json& input : record.at("inputs"))
    sample.inputs.push_back(partOf(all, input));
  for (const Json& result : record.at("results"))
    sample.results.push_back(
        {expected(result), partOf(all, result.at("cotangent")), result.at("is_float")});
  for (const Json& gradient : record.at("gradients"))
    sample.gradients.push_back({gradient.at("input"), expected(gradient)});
}

/// Keeps the nodes of one layer, and the inputs and constants that it takes.
void narrow(Sample& sample, const std::vector<importer::Node>& nodes, const std::string& layer) {
  // A node that a decomposition has added may name no layer.
  for (bool isOwn = false; const importer::Node& node : nodes) {
    isOwn = node.layer.empty() ? isOwn : node.layer.substr(0, node.layer.find('/')) == layer;
    if (isOwn)
      sample.program.graph.nodes.push_back(node);
  }
  std::erase_if(sample.program.inputs, [&](const ExportedProgram::Input& input) {
    return input.role == ExportedProgram::Role::input
               ? std::ranges::count(sample.inputNames, input.name) == 0
               : std::isdigit(input.stored.front()) && !input.stored.starts_with(layer + ".");
  });
}

} // namespace

std::vector<std::string> Sample::ops() const {
  std::vector<std::string> names;
  for (const importer::Node& node : program.graph.nodes)
    if (const importer::FoundOp found = importer::findOp(node.target); found.op)
      names.emplace_back(found.name);
  return names;
}

std::vector<std::string> Sample::unmappedTargets() const {
  std::vector<std::string> targets;
  for (const importer::Node& node : program.graph.nodes)
    if (!importer::findOp(node.target).op && !node.target.starts_with("higher_order.wrap"))
      targets.push_back(node.target);
  return targets;
}

Entry::Entry(const std::filesystem::path& folder) {
  const Json index = Json::parse(std::ifstream(folder / "index.json"));
  const Numbers all = numbersIn(folder / "numbers.f64");
  notExported = index.at("not_exported");
  for (const Json& group : index.at("archives")) {
    const auto archive =
        std::make_shared<const pt2::Archive>(folder / group.at("file").get<std::string>());
    ExportedProgram whole(*archive);
    const std::vector<importer::Node> nodes = std::exchange(whole.graph.nodes, {});
    auto output = whole.outputs.begin();
    int input = 0;
    for (int layer = 0; const Json& record : group.at("samples")) {
      Sample sample{.label = fmt::format("{} {}", group.at("form").get<std::string>(),
                                         record.at("label").get<std::string>()),
                    .compares = record.at("compares"),
                    .archive = archive,
                    .program = whole};
      readNumbers(sample, record, all);
      while (sample.inputNames.size() < sample.inputs.size())
        sample.inputNames.push_back(fmt::format("x_{}", input++));
      const int outputs = record.at("outputs");
      sample.program.outputs.assign(output, output + outputs);
      output += outputs;
      narrow(sample, nodes, std::to_string(layer++));
      if (outputs == std::ssize(sample.results))
        samples.push_back(std::move(sample));
      else
        ++notExported;
    }
  }
}

} // namespace ingot::test
