#include "training/huggingface/weight_table.h"

#include <algorithm>
#include <span>

namespace ingot::huggingface {

Shape Weight::shape() const {
  Shape whole = parts.front().shape;
  for (const Part& part : std::span(parts).subspan(1))
    whole[0] += part.shape[0];
  if (isTransposed)
    std::ranges::reverse(whole);
  return whole;
}

std::vector<Weight> WeightTable::weights() const {
  std::vector<Weight> all;
  const auto add = [&](const Layer& layer, int64_t block) {
    const auto numbered = [&](std::string name) {
      const size_t star = name.find('*');
      return star == std::string::npos ? name : name.replace(star, 1, std::to_string(block));
    };
    const bool isVector = layer.parts.front().shape.size() == 1;
    Weight weight = {
        numbered(layer.path) + (isVector ? "/gain" : "/weight"), {}, layer.isTransposed};
    Weight bias = {numbered(layer.path) + "/bias", {}};
    for (const auto& [name, shape] : layer.parts) {
      weight.parts.push_back({prefix + numbered(name) + ".weight", shape});
      bias.parts.push_back(
          {prefix + numbered(name) + ".bias", {shape[layer.isTransposed ? 1 : 0]}});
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
