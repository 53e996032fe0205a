#include "importer/calls/exported.h"

#include "runtime/base/refuse.h"

#include <algorithm>
#include <charconv>
#include <limits>

namespace ingot::importer {

namespace {

using Json = nlohmann::json;

/// A union of the schema is an object with one key.
std::pair<std::string, const Json&> caseOf(const Json& choice) {
  if (!choice.is_object() || choice.size() != 1)
    refuse("the exported program has '{:.60}' where one of several cases belongs", choice.dump());
  return {choice.begin().key(), choice.begin().value()};
}

/// Infinities and NaN are spelled out.
double numberOf(const Json& number) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  if (number == "Infinity" || number == "-Infinity")
    return number == "Infinity" ? kInfinity : -kInfinity;
  return number == "NaN" ? std::numeric_limits<double>::quiet_NaN() : number.get<double>();
}

bool isSymbolic(std::string_view kind) {
  return kind == "as_sym_int" || kind == "as_sym_bool" || kind == "as_sym_float";
}

/// Empty for what is neither a tensor nor a number that depends on one.
std::string nameOf(const Json& argument) {
  const auto [kind, content] = caseOf(argument);
  if (kind == "as_tensor")
    return content.at("name");
  if (kind == "as_optional_tensor")
    return nameOf(content);
  return isSymbolic(kind) ? content.value("as_name", "") : "";
}

std::vector<std::string> namesOf(const Json& arguments) {
  std::vector<std::string> names;
  for (const Json& argument : arguments) {
    if (!argument.contains("as_tensors"))
      names.push_back(nameOf(argument));
    else
      for (const Json& tensor : argument["as_tensors"])
        names.push_back(tensor.at("name"));
  }
  return names;
}

ExportedGraph parseGraph(const Json& graph, Here around);

int64_t integerOf(const Json& number) {
  if (!number.is_number_integer())
    refuse("the exported program is damaged: an argument that should be an integer is none");
  return number.get<int64_t>();
}

decltype(NodeArgument::content) parseArgument(const Json& argument, Here here) {
  if (std::string name = nameOf(argument); !name.empty())
    return Reference{std::move(name)};
  const auto [kind, content] = caseOf(argument);
  const auto list = [&](auto convert) {
    std::vector<decltype(convert(content))> all;
    std::transform(content.begin(), content.end(), std::back_inserter(all), convert);
    return all;
  };
  if (kind == "as_none" || kind == "as_optional_tensor")
    return {};
  if (isSymbolic(kind))
    return parseArgument(content, here);
  if (kind == "as_bool")
    return content.get<bool>();
  if (kind == "as_int" || kind == "as_scalar_type" || kind == "as_memory_format")
    return integerOf(content);
  if (kind == "as_float")
    return numberOf(content);
  if (kind == "as_string")
    return content.get<std::string>();
  if (kind == "as_ints")
    return list(integerOf);
  if (kind == "as_bools")
    return list([](const Json& flag) -> int64_t { return flag.get<bool>() ? 1 : 0; });
  if (kind == "as_floats")
    return list(numberOf);
  if (kind == "as_tensors")
    return list([](const Json& tensor) { return Reference{tensor.at("name")}; });
  if (kind == "as_optional_tensors")
    return list([](const Json& optional) { return Reference{nameOf(optional)}; });
  if (kind == "as_graph")
    return std::make_shared<const ExportedGraph>(parseGraph(content.at("graph"), here));
  return Unreadable{kind == "as_sym_ints" ? "a size that depends on the data" : kind};
}

bool isPyTorchsOwn(std::string_view file) {
  constexpr std::string_view kParts[] = {
      "torch/nn/",  "torch/_",       "torch/utils/",    "torch/fx/",
      "torch/amp/", "torch/export/", "torch/autograd/", "torch/functional.py"};
  return std::ranges::any_of(kParts, [&](std::string_view part) {
    const size_t at = file.find(part);
    return at != std::string_view::npos && (at == 0 || file[at - 1] == '/');
  });
}

/// A frame reads `File "model.py", line 12, in forward`, and the outermost comes first.
Here lineOf(std::string_view trace, Here otherwise) {
  constexpr std::string_view kFile = "File \"";
  constexpr std::string_view kLine = "\", line ";
  bool hasUsersLine = false;
  for (size_t at = 0; (at = trace.find(kFile, at)) != std::string_view::npos;) {
    const size_t start = at + kFile.size();
    at = trace.find(kLine, start);
    if (at == std::string_view::npos)
      break;
    const std::string_view file = trace.substr(start, at - start);
    const std::string_view rest = trace.substr(at + kLine.size());
    uint32_t line = 0;
    std::from_chars(rest.data(), rest.data() + rest.size(), line);
    if (line > 0 && !file.starts_with("<eval_with_key>") &&
        !(hasUsersLine && isPyTorchsOwn(file))) {
      otherwise = Here(file, line);
      hasUsersLine = !isPyTorchsOwn(file);
    }
  }
  return otherwise;
}

/// A trace has the frames named `forward`, each with its source line. That of a Function follows a
/// line that calls `apply`, and belongs to no module.
bool isInCustomFunction(std::string_view trace, std::string_view modules) {
  constexpr std::string_view kFrame = ", in forward\n";
  int64_t frames = 0;
  for (size_t at = 0; (at = trace.find(kFrame, at)) != std::string_view::npos; ++at)
    ++frames;
  return frames > std::ranges::count(modules, ';') + 1 &&
         trace.find(".apply(") < trace.rfind(kFrame);
}

/// The stack reads "key,path,class;key,path,class".
std::string layerOf(std::string_view stack) {
  stack.remove_prefix(stack.rfind(';') + 1);
  stack.remove_prefix(stack.find(',') + 1);
  std::string path(stack.substr(0, stack.rfind(',')));
  std::ranges::replace(path, '.', '/');
  return path;
}

/// A decomposition turns `detach` into `alias` and inlines regions. Only a node's history tells.
void readGradientMarks(const Json& metadata, Node& node) {
  const auto mentions = [&](const char* field, std::string_view text) {
    return metadata.value(field, "").find(text) != std::string::npos;
  };
  const bool isAlias = node.target == "aten.alias.default";
  const bool isOp = !node.target.starts_with("higher_order.");
  node.isDetached =
      (isOp && mentions("torch_fn", "wrap_with_set_grad_enabled")) ||
      (isAlias && (mentions("torch_fn", ".detach") || mentions("from_node", "aten.detach")));
  if (isInCustomFunction(metadata.value("stack_trace", ""), metadata.value("nn_module_stack", "")))
    node.lostGradient = "the export has lost the `backward` of this torch.autograd.Function; write "
                        "it with plain ops, such as x + (f(x) - x).detach()";
  // Inside autocast, and of a tensor that was changed in place, it has another node's history.
  else if (isAlias && (mentions("torch_fn", "wrap_with_autocast") ||
                       (metadata.contains("from_node") && !mentions("from_node", "aten.alias"))))
    node.lostGradient = "run_decompositions() has made a `detach` look like `alias`, or may have; "
                        "save the export without it";
}

Node parseNode(const Json& json, Here before) {
  const Json& metadata = json.at("metadata");
  Node node{.target = json.at("target"),
            .results = namesOf(json.at("outputs")),
            .here = lineOf(metadata.value("stack_trace", ""), before),
            .layer = layerOf(metadata.value("nn_module_stack", ""))};
  for (const std::string_view prefix : {"torch.ops.", "_"})
    if (node.target.starts_with(prefix))
      node.target.erase(0, prefix.size());
  for (const Json& input : json.at("inputs"))
    node.arguments.push_back({input.at("name"), parseArgument(input.at("arg"), node.here)});
  readGradientMarks(metadata, node);
  return node;
}

ExportedGraph parseGraph(const Json& graph, Here around) {
  ExportedGraph parsed{.inputs = namesOf(graph.at("inputs")),
                       .outputs = namesOf(graph.at("outputs")),
                       .json = &graph};
  for (const Json& json : graph.at("nodes")) {
    Node node = parseNode(json, around);
    around = node.here;
    // The export cuts such a region where the mode of gradients changes, and drops the change.
    if (node.target == kAutocastRegion && !parsed.nodes.empty() &&
        parsed.nodes.back().target == kAutocastRegion)
      node.lostGradient = "an export loses a `no_grad` inside autocast, and this looks like one; "
                          "put `no_grad` outside, use `detach`, or join the autocast regions";
    parsed.nodes.push_back(std::move(node));
  }
  return parsed;
}

} // namespace

void forEachReference(const Node& node, const std::function<void(const std::string&)>& visit) {
  for (const NodeArgument& argument : node.arguments) {
    if (const auto* one = std::get_if<Reference>(&argument.content))
      visit(one->name);
    if (const auto* several = std::get_if<std::vector<Reference>>(&argument.content))
      for (const Reference& each : *several)
        visit(each.name);
  }
}

bool ExportedGraph::reads(const std::string& name) const {
  bool isRead = std::ranges::find(outputs, name) != outputs.end();
  for (const Node& node : nodes)
    forEachReference(node, [&](const std::string& each) { isRead |= each == name; });
  return isRead;
}

pt2::TensorMeta ExportedGraph::metaOf(const std::string& name) const {
  constexpr std::pair<const char*, pt2::Type> kNumbers[] = {{"sym_int_values", pt2::Type::i64},
                                                            {"sym_bool_values", pt2::Type::boolean},
                                                            {"sym_float_values", pt2::Type::f32}};
  const auto has = [&](const char* table) {
    return json->contains(table) && (*json)[table].contains(name);
  };
  if (has("tensor_values"))
    return pt2::parseTensorMeta((*json)["tensor_values"][name]);
  for (const auto& [table, type] : kNumbers)
    if (has(table))
      return {.type = type};
  refuse("the exported program does not describe '{}'", name);
}

ExportedProgram::ExportedProgram(const pt2::Archive& archive) {
  try {
    const Json& module = archive.program().at("graph_module");
    graph = parseGraph(module.at("graph"), Here("forward", 1));
    for (const Json& input : module.at("signature").at("input_specs")) {
      const auto [kind, spec] = caseOf(input);
      const auto stored = [&](Role role, const char* key) {
        inputs.push_back({spec.at("arg").at("name"), role, spec.at(key)});
      };
      if (kind == "parameter")
        stored(Role::parameter, "parameter_name");
      else if (kind == "buffer")
        stored(Role::buffer, "buffer_name");
      else if (kind == "tensor_constant")
        stored(Role::constant, "tensor_constant_name");
      else if (kind != "user_input" && kind != "constant_input")
        refuse("the module takes a {}, which cannot be imported", kind);
      else if (kind == "user_input" && !nameOf(spec.at("arg")).empty())
        inputs.push_back({nameOf(spec.at("arg"))});
    }
    for (const Json& output : module.at("signature").at("output_specs")) {
      const auto [kind, spec] = caseOf(output);
      if (kind == "buffer_mutation")
        updates[spec.at("buffer_name")] = spec.at("arg").at("name");
      else if (kind == "parameter_mutation")
        updates[spec.at("parameter_name")] = spec.at("arg").at("name");
      else if (kind != "user_output" && kind != "user_input_mutation")
        refuse("the module gives a {}; export its forward pass alone", kind);
      else if (kind == "user_output" && !nameOf(spec.at("arg")).empty())
        outputs.push_back(nameOf(spec.at("arg")));
    }
  } catch (const Json::exception& error) {
    refuse("{}: the exported program is damaged: {}", archive.file().string(), error.what());
  }
}

} // namespace ingot::importer
