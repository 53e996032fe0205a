#include "tests/simulated_gpu/cudnn/graph.h"

#include <algorithm>
#include <bit>
#include <set>

namespace ingot::sim::cudnn {

namespace {

constexpr auto kMatmul = CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR;
constexpr int64_t kCounterBytes = 256;

int64_t roundedUp(int64_t size, int64_t multiple) {
  return (size + multiple - 1) / multiple * multiple;
}

Axes transposed(const Axes& axes) { return {axes[0], axes[1], axes[3], axes[2]}; }

Operation pointwiseOf(const Descriptor& op) {
  const Descriptor& function = op.child(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR);
  Operation operation = {op.kind,
                         {},
                         Tensor(op.child(CUDNN_ATTR_OPERATION_POINTWISE_YDESC)),
                         function.word(CUDNN_ATTR_POINTWISE_MODE)};
  if (operation.mode == CUDNN_POINTWISE_GEN_INDEX) {
    require(function.has(CUDNN_ATTR_POINTWISE_AXIS), "an index has no axis");
    operation.axis = function.word(CUDNN_ATTR_POINTWISE_AXIS);
  }
  for (const auto alpha :
       {CUDNN_ATTR_OPERATION_POINTWISE_ALPHA1, CUDNN_ATTR_OPERATION_POINTWISE_ALPHA2})
    requireSupport(!op.has(alpha) || op.word(alpha) == std::bit_cast<int32_t>(1.0F),
                   "a fused op has a factor");
  for (const auto port :
       {CUDNN_ATTR_OPERATION_POINTWISE_XDESC, CUDNN_ATTR_OPERATION_POINTWISE_BDESC,
        CUDNN_ATTR_OPERATION_POINTWISE_TDESC}) {
    if (!op.has(port))
      continue;
    const Axes& sizes = operation.operands.emplace_back(op.child(port)).sizes;
    require(std::ranges::equal(sizes, operation.result.sizes,
                               [](int64_t own, int64_t whole) { return own == whole || own == 1; }),
            "an operand does not broadcast to the result");
  }
  return operation;
}

Operation operationOf(const Descriptor& op) {
  const auto tensor = [&](Descriptor::Name name) { return Tensor(op.child(name)); };
  if (op.kind == CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR)
    return pointwiseOf(op);
  if (op.kind == kMatmul) {
    const Tensor a = tensor(CUDNN_ATTR_OPERATION_MATMUL_ADESC);
    const Tensor b = tensor(CUDNN_ATTR_OPERATION_MATMUL_BDESC);
    const Tensor c = tensor(CUDNN_ATTR_OPERATION_MATMUL_CDESC);
    require(c.sizes == Axes{a.sizes[0], a.sizes[1], a.sizes[2], b.sizes[3]} &&
                a.sizes[0] == b.sizes[0] && a.sizes[1] % b.sizes[1] == 0 &&
                a.sizes[3] == b.sizes[2],
            "a matmul's sizes disagree");
    return {op.kind, {a, b}, c};
  }
  if (op.kind == CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR) {
    const Tensor x = tensor(CUDNN_ATTR_OPERATION_REDUCTION_XDESC);
    const Tensor y = tensor(CUDNN_ATTR_OPERATION_REDUCTION_YDESC);
    require(std::ranges::equal(x.sizes, y.sizes,
                               [](int64_t all, int64_t left) { return all % left == 0; }),
            "a reduction's sizes disagree");
    return {op.kind,
            {x},
            y,
            op.child(CUDNN_ATTR_OPERATION_REDUCTION_DESC).word(CUDNN_ATTR_REDUCTION_OPERATOR)};
  }
  require(op.kind == CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR, "a descriptor is no operation");
  const Tensor x = tensor(CUDNN_ATTR_OPERATION_RESHAPE_XDESC);
  const Tensor y = tensor(CUDNN_ATTR_OPERATION_RESHAPE_YDESC);
  requireSupport(y.sizes == transposed(x.sizes) && y.strides == transposed(x.strides),
                 "a reshape is no transposition");
  return {op.kind, {x}, y};
}

void checkHeads(const Tensor& heads, int major) {
  const size_t axis = heads.strides[3] == 1 ? 3 : 2;
  requireSupport(heads.strides[axis] == 1, "the elements of a head are not adjacent");
  requireSupport(heads.sizes[axis] % 8 == 0 && heads.sizes[axis] <= (major == 9 ? 256 : 128),
                 "a head's size is no multiple of 8, or too large");
  for (size_t other = 0; other < heads.strides.size(); ++other)
    requireSupport(other == axis || heads.strides[other] % 8 == 0,
                   "a stride is no multiple of 16 bytes");
  requireSupport(heads.alignment % 16 == 0, "heads are not aligned to 16 bytes");
}

} // namespace

Tensor::Tensor(const Descriptor& descriptor)
    : id(descriptor.word(CUDNN_ATTR_TENSOR_UNIQUE_ID)),
      alignment(descriptor.word(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT)),
      type(static_cast<cudnnDataType_t>(descriptor.word(CUDNN_ATTR_TENSOR_DATA_TYPE))),
      isVirtual(descriptor.flag(CUDNN_ATTR_TENSOR_IS_VIRTUAL)),
      isByValue(descriptor.flag(CUDNN_ATTR_TENSOR_IS_BY_VALUE)) {
  for (const auto& [name, axes] : {std::pair(CUDNN_ATTR_TENSOR_DIMENSIONS, &sizes),
                                   std::pair(CUDNN_ATTR_TENSOR_STRIDES, &strides)}) {
    const std::vector<int64_t>& given = descriptor.words.at(name);
    requireSupport(given.size() == axes->size(), "a tensor has not four axes");
    require(std::ranges::min(given) > 0, "a size or a stride is not positive");
    std::ranges::copy(given, axes->begin());
  }
  require(!isByValue || (!isVirtual && sizes == Axes{1, 1, 1, 1}), "only a scalar goes by value");
  requireSupport(isVirtual || isHalf() || type == CUDNN_DATA_FLOAT, "an argument is not of floats");
}

size_t Tensor::bytes() const {
  int64_t last = 0;
  for (size_t axis = 0; axis < sizes.size(); ++axis)
    last += (sizes[axis] - 1) * strides[axis];
  return (last + 1) * (isHalf() ? 2 : 4);
}

Graph::Graph(const Descriptor& descriptor) {
  std::set<int64_t> computed;
  for (const Descriptor& op : descriptor.children.at(CUDNN_ATTR_OPERATIONGRAPH_OPS)) {
    const Operation& operation = operations.emplace_back(operationOf(op));
    for (const Tensor& operand : operation.operands)
      require(!operand.isVirtual || computed.contains(operand.id),
              "a virtual tensor has no producer");
    require(computed.insert(operation.result.id).second, "a tensor has two producers");
  }
}

void Graph::checkAttention(int major) const {
  requireSupport(major >= 8, "the GPU is too old");
  requireSupport(isBackward() || std::ranges::count(operations, kMatmul, &Operation::kind) == 2,
                 "the graph is no attention");
  const Tensor& queries = scoreOperands().front();
  requireSupport(queries.isHalf(), "the heads are not of 16 bits");
  for (const auto& [id, tensor] : arguments()) {
    const Axes& size = tensor.sizes;
    if (tensor.isHalf()) {
      requireSupport(tensor.type == queries.type, "the heads are of two types");
      checkHeads(tensor, major);
    } else if (!tensor.isByValue) {
      requireSupport(tensor.strides == Axes{size[1] * size[2], size[2], 1, 1},
                     "a statistic is not packed");
    }
  }
}

bool Graph::isBackward() const {
  return std::ranges::count(operations, kMatmul, &Operation::kind) == 5;
}

const std::vector<Tensor>& Graph::scoreOperands() const {
  return std::ranges::find(operations, kMatmul, &Operation::kind)->operands;
}

int64_t Graph::workspaceBytes() const {
  if (!isBackward())
    return kCounterBytes;
  const Axes& q = scoreOperands()[0].sizes;
  int64_t elements =
      q[0] * q[1] * roundedUp(q[2], 64) * roundedUp(scoreOperands()[1].sizes[3], 128);
  // The gradients of keys and values, before a group's heads are summed.
  for (const Operation& operation : operations) {
    if (const Axes& size = operation.result.sizes;
        operation.kind == kMatmul && operation.result.isVirtual && operation.result.isHalf())
      elements += size[0] * size[1] * size[2] * size[3];
  }
  return kCounterBytes + (2 * elements);
}

std::map<int64_t, Tensor> Graph::arguments() const {
  std::map<int64_t, Tensor> tensors;
  for (const Operation& operation : operations) {
    for (const Tensor& operand : operation.operands)
      tensors.emplace(operand.id, operand);
    tensors.emplace(operation.result.id, operation.result);
  }
  std::erase_if(tensors, [](const auto& each) { return each.second.isVirtual; });
  return tensors;
}

} // namespace ingot::sim::cudnn
