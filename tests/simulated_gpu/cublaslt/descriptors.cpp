// The exported functions that make, change and read descriptors.

#include "tests/simulated_gpu/cublaslt/descriptors.h"

#include <cstring>

using namespace ingot::sim::cublaslt;

namespace {

template <class Object, class Opaque> cublasStatus_t create(Opaque** handle, const Object& object) {
  *handle = reinterpret_cast<Opaque*>(new Object(object));
  return CUBLAS_STATUS_SUCCESS;
}

template <class Object, class Opaque> cublasStatus_t destroy(Opaque* handle) {
  return answer([&] { delete &behind<Object>(handle); });
}

void copyAttribute(void* to, const void* from, size_t given, size_t width) {
  require(given == width, fmt::format("the attribute takes {} bytes, not {}", width, given));
  std::memcpy(to, from, width);
}

template <class Field> void assign(Field& field, const void* value, size_t bytes) {
  copyAttribute(&field, value, bytes, sizeof field);
}

[[noreturn]] void refuseAttribute(std::string_view owner, int attribute) {
  refuseUnsimulated(fmt::format("the {} attribute {}", owner, attribute));
}

} // namespace

extern "C" {

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* matLayout, cudaDataType type,
                                          uint64_t rows, uint64_t cols, int64_t ld) {
  // Like the real one, it leaves the checks to the matmul.
  return create(matLayout,
                Layout{type, static_cast<int64_t>(rows), static_cast<int64_t>(cols), ld});
}

cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t matLayout) {
  return destroy<Layout>(matLayout);
}

cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t matLayout,
                                                cublasLtMatrixLayoutAttribute_t attr,
                                                const void* buf, size_t sizeInBytes) {
  return answer([&] {
    auto& layout = behind<Layout>(matLayout);
    switch (attr) {
    case CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT:
      return assign(layout.batch, buf, sizeInBytes);
    case CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET:
      return assign(layout.batchStride, buf, sizeInBytes);
    case CUBLASLT_MATRIX_LAYOUT_ORDER:
      refuseUnsimulated("CUBLASLT_MATRIX_LAYOUT_ORDER");
    default:
      refuseAttribute("CUBLASLT_MATRIX_LAYOUT", attr);
    }
  });
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* matmulDesc,
                                        cublasComputeType_t computeType, cudaDataType_t scaleType) {
  return create(matmulDesc, Operation{computeType, scaleType});
}

cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t matmulDesc) {
  return destroy<Operation>(matmulDesc);
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t matmulDesc,
                                              cublasLtMatmulDescAttributes_t attr, const void* buf,
                                              size_t sizeInBytes) {
  return answer([&] {
    auto& operation = behind<Operation>(matmulDesc);
    switch (attr) {
    case CUBLASLT_MATMUL_DESC_TRANSA:
      return assign(operation.transposeA, buf, sizeInBytes);
    case CUBLASLT_MATMUL_DESC_TRANSB:
      return assign(operation.transposeB, buf, sizeInBytes);
    case CUBLASLT_MATMUL_DESC_EPILOGUE:
      return assign(operation.epilogue, buf, sizeInBytes);
    case CUBLASLT_MATMUL_DESC_BIAS_POINTER:
      return assign(operation.bias, buf, sizeInBytes);
    case CUBLASLT_MATMUL_DESC_BIAS_DATA_TYPE:
      return assign(operation.biasType, buf, sizeInBytes);
    case CUBLASLT_MATMUL_DESC_SM_COUNT_TARGET:
      return assign(operation.smCountTarget, buf, sizeInBytes);
    case CUBLASLT_MATMUL_DESC_A_SCALE_POINTER:
      return assign(operation.scaleA, buf, sizeInBytes);
    case CUBLASLT_MATMUL_DESC_B_SCALE_POINTER:
      return assign(operation.scaleB, buf, sizeInBytes);
    case CUBLASLT_MATMUL_DESC_FAST_ACCUM:
      return assign(operation.fastAccumulation, buf, sizeInBytes);
    default:
      refuseAttribute("CUBLASLT_MATMUL_DESC", attr);
    }
  });
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t* pref) {
  return create(pref, Preference{});
}

cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t pref) {
  return destroy<Preference>(pref);
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t pref,
                                                    cublasLtMatmulPreferenceAttributes_t attr,
                                                    const void* buf, size_t sizeInBytes) {
  return answer([&] {
    auto& preference = behind<Preference>(pref);
    switch (attr) {
    case CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES:
      return assign(preference.workspaceBytes, buf, sizeInBytes);
    case CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK:
      return assign(preference.reductions, buf, sizeInBytes);
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES:
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES:
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES:
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES:
      return assign(preference.alignments.at(attr - CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES),
                    buf, sizeInBytes);
    default:
      refuseAttribute("CUBLASLT_MATMUL_PREF", attr);
    }
  });
}

cublasStatus_t cublasLtMatmulAlgoConfigSetAttribute(cublasLtMatmulAlgo_t* algo,
                                                    cublasLtMatmulAlgoConfigAttributes_t attr,
                                                    const void* buf, size_t sizeInBytes) {
  return answer([&] {
    Algorithm algorithm;
    std::memcpy(&algorithm, &behind<const std::byte>(algo), sizeof algorithm);
    if (attr == CUBLASLT_ALGO_CONFIG_SPLITK_NUM)
      assign(algorithm.splits, buf, sizeInBytes);
    else if (attr == CUBLASLT_ALGO_CONFIG_REDUCTION_SCHEME)
      assign(algorithm.reduction, buf, sizeInBytes);
    else
      refuseAttribute("CUBLASLT_ALGO_CONFIG", attr);
    std::memcpy(algo, &algorithm, sizeof algorithm);
  });
}

cublasStatus_t cublasLtMatmulAlgoConfigGetAttribute(const cublasLtMatmulAlgo_t* algo,
                                                    cublasLtMatmulAlgoConfigAttributes_t attr,
                                                    void* buf, size_t sizeInBytes,
                                                    size_t* sizeWritten) {
  return answer([&] {
    Algorithm algorithm;
    std::memcpy(&algorithm, &behind<const std::byte>(algo), sizeof algorithm);
    const auto give = [&](auto value) { copyAttribute(buf, &value, sizeInBytes, sizeof value); };
    if (attr == CUBLASLT_ALGO_CONFIG_ID)
      give(algorithm.flaw);
    else if (attr == CUBLASLT_ALGO_CONFIG_SPLITK_NUM)
      give(algorithm.splits);
    else if (attr == CUBLASLT_ALGO_CONFIG_REDUCTION_SCHEME)
      give(algorithm.reduction);
    else if (attr == CUBLASLT_ALGO_CONFIG_INNER_SHAPE_ID ||
             attr == CUBLASLT_ALGO_CONFIG_CLUSTER_SHAPE_ID)
      give(uint16_t{0});
    else
      give(uint32_t{0});
    if (sizeWritten)
      *sizeWritten = sizeInBytes;
  });
}
}
