// The ops, their order and their types are those that NVIDIA's cuDNN frontend 1.18 expands `sdpa`
// and a deterministic `sdpa_backward` to. An equivalent graph may match no engine.

#include "runtime/cuda/cudnn/attention_graph.h"

#include <limits>

namespace ingot::cuda {

namespace {

using Axes = std::array<int64_t, 4>;
using enum AttentionTensor::Role;

constexpr int64_t kQueryAxis = 2;
constexpr int64_t kKeyAxis = 3;

Axes transposed(const Axes& axes) { return {axes[0], axes[1], axes[3], axes[2]}; }

cudnnDataType_t typeOf(format::Element element) {
  if (element == format::Element::F32)
    return CUDNN_DATA_FLOAT;
  return element == format::Element::BF16 ? CUDNN_DATA_BFLOAT16 : CUDNN_DATA_HALF;
}

} // namespace

class AttentionGraph::Builder {
public:
  Builder(AttentionGraph& graph, const format::Attention& attention,
          std::span<const AttentionTensor> tensors)
      : graph_(graph), tensors_(tensors), half_(typeOf(attention.element())),
        isCausal_(attention.causal()), scale_(scalar(attention.scale())) {}

  void forward() {
    const Tensor keys = stored(k, /*isTransposed=*/true);
    const Tensor scores = masked(apply(CUDNN_POINTWISE_MUL, {matmul(stored(q), keys), scale_}));
    const Tensor greatest = reduce(CUDNN_REDUCE_TENSOR_MAX, scores, perRow(scores));
    const Tensor weights =
        apply(CUDNN_POINTWISE_EXP, {apply(CUDNN_POINTWISE_SUB, {scores, greatest})});
    const Tensor total = reduce(CUDNN_REDUCE_TENSOR_ADD, weights, perRow(weights));
    const Tensor logTotal = apply(CUDNN_POINTWISE_LOG, {total});
    apply(CUDNN_POINTWISE_ADD, {greatest, logTotal}, stored(lse));
    const Tensor probabilities =
        apply(CUDNN_POINTWISE_DIV, {weights, total}, temporary(weights.sizes, half_));
    const Tensor values = stored(v);
    matmul(probabilities, values, stored(out));
  }

  /// A product that gives dQ itself, and no f32 sum for it, asks for the deterministic engines.
  void backward() {
    const Tensor queries = stored(q);
    const Tensor keys = stored(k, /*isTransposed=*/true);
    const Tensor gradient = stored(dOut);
    const Tensor terms = apply(CUDNN_POINTWISE_MUL, {gradient, stored(out)});
    const Tensor sum = reduce(CUDNN_REDUCE_TENSOR_ADD, terms, perRow(terms));
    // The pattern has dropout's factor here.
    const Tensor one = scalar(1);
    const Tensor ownDelta = apply(CUDNN_POINTWISE_MUL, {sum, one}, stored(sums));

    const Tensor scores = apply(CUDNN_POINTWISE_MUL, {matmul(queries, keys), scale_});
    const Tensor probabilities =
        apply(CUDNN_POINTWISE_EXP, {masked(apply(CUDNN_POINTWISE_SUB, {scores, stored(lse)}))});
    sumOverQueries(probabilities, gradient, dV);

    Tensor dScores = matmul(gradient, stored(v, /*isTransposed=*/true));
    dScores = apply(CUDNN_POINTWISE_SUB, {dScores, ownDelta});
    dScores = apply(CUDNN_POINTWISE_MUL, {dScores, probabilities});
    dScores = apply(CUDNN_POINTWISE_MUL, {dScores, scale_});
    sumOverQueries(dScores, queries, dK);
    const Tensor keysByRow = transpose(keys, CUDNN_DATA_FLOAT);
    matmul(dScores, keysByRow, stored(dQ));
  }

  void finish(cudnnHandle_t handle) {
    Descriptor& whole = add(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
    whole.setAll<cudnnBackendDescriptor_t>(CUDNN_ATTR_OPERATIONGRAPH_OPS,
                                           CUDNN_TYPE_BACKEND_DESCRIPTOR, operations_);
    if (handle)
      whole.set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, handle);
    whole.finalize();
  }

private:
  enum class Storage : uint8_t { none, device, host };

  struct Tensor {
    const Descriptor* descriptor;
    Axes sizes, strides;
  };

  Descriptor& add(cudnnBackendDescriptorType_t kind) {
    return graph_.descriptors_.emplace_back(kind);
  }

  void addOperation(Descriptor& operation) { operations_.push_back(operation.finalize().handle()); }

  Tensor tensor(const Axes& sizes, const Axes& strides, cudnnDataType_t type, Storage storage) {
    return {&add(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
                 .set(CUDNN_ATTR_TENSOR_DATA_TYPE, type)
                 .setAll<int64_t>(CUDNN_ATTR_TENSOR_DIMENSIONS, CUDNN_TYPE_INT64, sizes)
                 .setAll<int64_t>(CUDNN_ATTR_TENSOR_STRIDES, CUDNN_TYPE_INT64, strides)
                 .set(CUDNN_ATTR_TENSOR_UNIQUE_ID, ++latestId_)
                 .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, int64_t{kAttentionAlignment})
                 .set(CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, storage == Storage::none)
                 .set(CUDNN_ATTR_TENSOR_IS_BY_VALUE, CUDNN_TYPE_BOOLEAN, storage == Storage::host)
                 .finalize(),
            sizes, strides};
  }

  Tensor stored(AttentionTensor::Role role, bool isTransposed = false) {
    const auto& [buffer, element, sizes, strides] = tensors_[role];
    const Tensor result =
        tensor(isTransposed ? transposed(sizes) : sizes,
               isTransposed ? transposed(strides) : strides, typeOf(element), Storage::device);
    graph_.tensors_.emplace_back(latestId_, role);
    return result;
  }

  Tensor scalar(float value) {
    const Tensor result = tensor({1, 1, 1, 1}, {1, 1, 1, 1}, CUDNN_DATA_FLOAT, Storage::host);
    graph_.scalars_.emplace_back(latestId_, value);
    return result;
  }

  Tensor temporary(const Axes& sizes, cudnnDataType_t type = CUDNN_DATA_FLOAT) {
    return tensor(sizes, {sizes[1] * sizes[2] * sizes[3], sizes[2] * sizes[3], sizes[3], 1}, type,
                  Storage::none);
  }

  Tensor perRow(const Tensor& x) { return temporary({x.sizes[0], x.sizes[1], x.sizes[2], 1}); }

  Tensor apply(cudnnPointwiseMode_t mode, std::initializer_list<Tensor> operands) {
    return apply(mode, operands, temporary(operands.begin()->sizes));
  }

  /// `axis` is that of an index.
  Tensor apply(cudnnPointwiseMode_t mode, std::initializer_list<Tensor> operands,
               const Tensor& result, int64_t axis = -1) {
    Descriptor& function = add(CUDNN_BACKEND_POINTWISE_DESCRIPTOR);
    function.set(CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE, mode)
        .set(CUDNN_ATTR_POINTWISE_MATH_PREC,
             mode == CUDNN_POINTWISE_CMP_GE ? CUDNN_DATA_BOOLEAN : CUDNN_DATA_FLOAT);
    if (axis >= 0)
      function.set(CUDNN_ATTR_POINTWISE_AXIS, axis);
    Descriptor& operation =
        add(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR)
            .set(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, function.finalize())
            .set(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, *result.descriptor)
            .set(CUDNN_ATTR_OPERATION_POINTWISE_ALPHA1, CUDNN_TYPE_FLOAT, 1.0F)
            .set(CUDNN_ATTR_OPERATION_POINTWISE_ALPHA2, CUDNN_TYPE_FLOAT, 1.0F);
    constexpr std::array kPorts = {CUDNN_ATTR_OPERATION_POINTWISE_XDESC,
                                   CUDNN_ATTR_OPERATION_POINTWISE_BDESC,
                                   CUDNN_ATTR_OPERATION_POINTWISE_TDESC};
    for (size_t port = 0; const Tensor& operand : operands)
      operation.set(kPorts.at(port++), *operand.descriptor);
    addOperation(operation);
    return result;
  }

  Tensor matmul(const Tensor& a, const Tensor& b, cudnnDataType_t type = CUDNN_DATA_FLOAT) {
    return matmul(a, b, temporary({a.sizes[0], a.sizes[1], a.sizes[2], b.sizes[3]}, type));
  }

  Tensor matmul(const Tensor& a, const Tensor& b, const Tensor& result) {
    const Descriptor& product = add(CUDNN_BACKEND_MATMUL_DESCRIPTOR)
                                    .set(CUDNN_ATTR_MATMUL_COMP_TYPE, CUDNN_DATA_FLOAT)
                                    .finalize();
    addOperation(add(CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR)
                     .set(CUDNN_ATTR_OPERATION_MATMUL_DESC, product)
                     .set(CUDNN_ATTR_OPERATION_MATMUL_ADESC, *a.descriptor)
                     .set(CUDNN_ATTR_OPERATION_MATMUL_BDESC, *b.descriptor)
                     .set(CUDNN_ATTR_OPERATION_MATMUL_CDESC, *result.descriptor));
    return result;
  }

  Tensor reduce(cudnnReduceTensorOp_t reducer, const Tensor& x, const Tensor& result) {
    const Descriptor& reduction =
        add(CUDNN_BACKEND_REDUCTION_DESCRIPTOR)
            .set(CUDNN_ATTR_REDUCTION_COMP_TYPE, CUDNN_DATA_FLOAT)
            .set(CUDNN_ATTR_REDUCTION_OPERATOR, CUDNN_TYPE_REDUCTION_OPERATOR_TYPE, reducer)
            .finalize();
    addOperation(add(CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR)
                     .set(CUDNN_ATTR_OPERATION_REDUCTION_DESC, reduction)
                     .set(CUDNN_ATTR_OPERATION_REDUCTION_XDESC, *x.descriptor)
                     .set(CUDNN_ATTR_OPERATION_REDUCTION_YDESC, *result.descriptor));
    return result;
  }

  /// cuDNN's reshape is a view: the same elements under other strides.
  Tensor transpose(const Tensor& x, cudnnDataType_t type) {
    const Tensor result = tensor(transposed(x.sizes), transposed(x.strides), type, Storage::none);
    addOperation(add(CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR)
                     .set(CUDNN_ATTR_OPERATION_RESHAPE_XDESC, *x.descriptor)
                     .set(CUDNN_ATTR_OPERATION_RESHAPE_YDESC, *result.descriptor));
    return result;
  }

  Tensor masked(const Tensor& scores) {
    if (!isCausal_)
      return scores;
    const auto index = [&](int64_t axis) {
      return apply(CUDNN_POINTWISE_GEN_INDEX, {scores}, temporary(scores.sizes, CUDNN_DATA_INT32),
                   axis);
    };
    const Tensor query = index(kQueryAxis);
    const Tensor key = index(kKeyAxis);
    const Tensor isSeen =
        apply(CUDNN_POINTWISE_CMP_GE, {query, key}, temporary(scores.sizes, CUDNN_DATA_BOOLEAN));
    return apply(CUDNN_POINTWISE_BINARY_SELECT,
                 {scores, scalar(-std::numeric_limits<float>::infinity()), isSeen});
  }

  /// The gradient of the keys or the values: transpose(weights) x, summed over each group's heads.
  void sumOverQueries(const Tensor& weights, const Tensor& x, AttentionTensor::Role role) {
    const Tensor byKey = transpose(weights, half_);
    const Tensor result = stored(role);
    if (result.sizes[1] == x.sizes[1])
      matmul(byKey, x, result);
    else
      reduce(CUDNN_REDUCE_TENSOR_ADD, matmul(byKey, x, half_), result);
  }

  AttentionGraph& graph_;
  std::span<const AttentionTensor> tensors_;
  cudnnDataType_t half_;
  bool isCausal_;
  int64_t latestId_ = 0;
  std::vector<cudnnBackendDescriptor_t> operations_;
  Tensor scale_;
};

AttentionGraph::AttentionGraph(const format::Attention& attention,
                               std::span<const AttentionTensor> tensors, cudnnHandle_t handle) {
  Builder builder(*this, attention, tensors);
  if (attention.backward())
    builder.backward();
  else
    builder.forward();
  builder.finish(handle);
}

Descriptor AttentionGraph::bind(std::span<void* const> addresses, void* workspace) const {
  std::vector<int64_t> ids;
  std::vector<const void*> pointers;
  for (const auto& [id, role] : tensors_) {
    ids.push_back(id);
    pointers.push_back(addresses[role]);
  }
  for (const auto& [id, value] : scalars_) {
    ids.push_back(id);
    pointers.push_back(&value);
  }
  Descriptor arguments(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
  arguments.setAll<int64_t>(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64, ids)
      .setAll<const void*>(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, pointers)
      .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, workspace)
      .finalize();
  return arguments;
}

} // namespace ingot::cuda
