// cuBLASLt, loaded at run time when a program has a matmul for it.
#pragma once

#include "runtime/cuda/function.h"

#include <cublasLt.h>

namespace ingot::cuda {

template <> std::string describe(cublasStatus_t status);

template <class Handle> using LibraryHandle = Owned<cublasStatus_t, Handle>;

/// Throws an InputError if the library or the function is missing.
void* findInCublasLt(const char* name);

// NOLINTBEGIN(bugprone-macro-parentheses): it declares a member.
#define INGOT_FUNCTION(member, name)                                                               \
  Function<decltype(&(name))> member = {#name, findInCublasLt(#name)}
// NOLINTEND(bugprone-macro-parentheses)

struct CublasLt {
  INGOT_FUNCTION(create, cublasLtCreate);
  INGOT_FUNCTION(destroy, cublasLtDestroy);

  INGOT_FUNCTION(layoutCreate, cublasLtMatrixLayoutCreate);
  INGOT_FUNCTION(layoutDestroy, cublasLtMatrixLayoutDestroy);
  INGOT_FUNCTION(layoutSet, cublasLtMatrixLayoutSetAttribute);
  INGOT_FUNCTION(operationCreate, cublasLtMatmulDescCreate);
  INGOT_FUNCTION(operationDestroy, cublasLtMatmulDescDestroy);
  INGOT_FUNCTION(operationSet, cublasLtMatmulDescSetAttribute);
  INGOT_FUNCTION(preferenceCreate, cublasLtMatmulPreferenceCreate);
  INGOT_FUNCTION(preferenceDestroy, cublasLtMatmulPreferenceDestroy);
  INGOT_FUNCTION(preferenceSet, cublasLtMatmulPreferenceSetAttribute);

  INGOT_FUNCTION(heuristic, cublasLtMatmulAlgoGetHeuristic);
  INGOT_FUNCTION(algorithmGet, cublasLtMatmulAlgoConfigGetAttribute);
  INGOT_FUNCTION(algorithmSet, cublasLtMatmulAlgoConfigSetAttribute);
  INGOT_FUNCTION(algorithmCheck, cublasLtMatmulAlgoCheck);
  INGOT_FUNCTION(matmul, cublasLtMatmul);
};

#undef INGOT_FUNCTION

/// The library checks an attribute's width, so every call spells out the type.
template <class Value, class Setter, class Handle, class Attribute>
void set(const Setter& setter, const Handle& handle, Attribute attribute,
         std::type_identity_t<Value> value) {
  setter(handle, attribute, &value, sizeof value);
}

/// "cuBLASLt 13.1.0"
std::string cublasLtRelease();

/// Throws an InputError if the library is missing.
const CublasLt& cublasLt();

} // namespace ingot::cuda
