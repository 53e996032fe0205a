#include "runtime/program/attention.h"

namespace ingot {

std::vector<AttentionTensor> tensorsOf(const format::Attention& attention) {
  using Sizes = std::array<int64_t, 4>;
  const format::Attention& a = attention;
  const Sizes q = {a.batch(), a.heads(), a.queries(), a.size()};
  const Sizes k = {a.batch(), a.groups(), a.keys(), a.size()};
  const Sizes v = {a.batch(), a.groups(), a.keys(), a.value_size()};
  const Sizes out = {a.batch(), a.heads(), a.queries(), a.value_size()};
  const Sizes perQuery = {a.batch(), a.heads(), a.queries(), 1};

  std::vector<AttentionTensor> tensors;
  const auto addHeads = [&](const format::Heads* heads, const Sizes& sizes) -> AttentionTensor& {
    return tensors.emplace_back(heads
                                    ? AttentionTensor{heads->buffer(),
                                                      a.element(),
                                                      sizes,
                                                      {heads->batch_stride(), heads->head_stride(),
                                                       heads->time_stride(), 1}}
                                    : AttentionTensor{});
  };
  const auto addStatistic = [&](const format::Buffer* buffer) {
    tensors.push_back(
        {buffer, format::Element::F32, perQuery, {a.heads() * a.queries(), a.queries(), 1, 1}});
  };
  addHeads(a.q(), q);
  addHeads(a.k(), k);
  addHeads(a.v(), v);
  addHeads(a.out(), out);
  addStatistic(a.lse());
  addStatistic(a.maximum());
  if (const format::AttentionBackward* backward = a.backward()) {
    addHeads(backward->d_out(), out);
    addHeads(backward->delta(), perQuery).element = format::Element::F32;
    addHeads(backward->d_q(), q);
    addHeads(backward->d_k(), k);
    addHeads(backward->d_v(), v);
    addStatistic(backward->sums());
  }
  return tensors;
}

} // namespace ingot
