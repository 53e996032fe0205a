#include "training/huggingface/weight_table.h"

#include <algorithm>
#include <span>

namespace ingot::huggingface {

namespace {

std::string numbered(std::string name, int64_t number, char mark = '*') {
  const size_t place = name.find(mark);
  return place == std::string::npos ? name : name.replace(place, 1, std::to_string(number));
}

Weight weightOfExperts(const Layer& layer, const std::string& prefix, int64_t block) {
  Weight weight = {
      .path = numbered(layer.path, block) + "/weight", .parts = {}, .hasExperts = true};
  for (int64_t expert = 0; expert < layer.experts; ++expert) {
    Part& part = weight.parts.emplace_back(layer.parts.front());
    part.name = prefix + numbered(numbered(part.name, block), expert, '#') + ".weight";
    if (part.stack) {
      part.stack->name = prefix + numbered(part.stack->name, block);
      part.stack->offset += expert * part.stack->shape[1] * part.stack->shape[2];
    }
  }
  return weight;
}

} // namespace

Shape Weight::shape() const {
  Shape whole = parts.front().shape;
  if (hasExperts) {
    whole.insert(whole.begin(), std::ssize(parts));
    return whole;
  }
  for (const Part& part : std::span(parts).subspan(1))
    whole[0] += part.shape[0];
  if (isTransposed)
    std::ranges::reverse(whole);
  return whole;
}

std::vector<Weight> WeightTable::weights() const {
  std::vector<Weight> all;
  const auto add = [&](const Layer& layer, int64_t block) {
    if (layer.isIn && !layer.isIn(block))
      return;
    if (layer.experts > 0)
      return all.push_back(weightOfExperts(layer, prefix, block));
    const std::string path = numbered(layer.path, block);
    const bool isVector = layer.parts.front().shape.size() == 1;
    Weight weight = {path + (isVector ? "/gain" : "/weight"), {}, layer.isTransposed};
    Weight bias = {path + "/bias", {}};
    for (const Part& part : layer.parts) {
      const std::string module = prefix + numbered(part.name, block);
      weight.parts.push_back({module + ".weight", part.shape});
      bias.parts.push_back({module + ".bias", {part.shape[layer.isTransposed ? 1 : 0]}});
    }
    all.push_back(weight);
    if (layer.hasBias)
      all.push_back(bias);
  };
  const auto repeats = [](const Layer& layer) { return layer.path.find('*') != std::string::npos; };
  for (auto first = layers.begin(); first != layers.end();) {
    const auto last = repeats(*first) ? std::find_if_not(first, layers.end(), repeats) : first + 1;
    for (int64_t block = 0; block < (repeats(*first) ? blocks : 1); ++block)
      std::for_each(first, last, [&](const Layer& layer) { add(layer, block); });
    first = last;
  }
  if (!tiedHead)
    all.push_back({"head/weight", {{kHeadName, all.front().shape()}}});
  return all;
}

} // namespace ingot::huggingface
