// The table of ATen ops. The files beside it each have the rows of one family.
#pragma once

#include "importer/calls/op.h"

#include <span>

namespace ingot::importer {

std::span<const Op> activationOps();
std::span<const Op> arithmeticOps();
std::span<const Op> attentionOps();
std::span<const Op> convolutionOps();
std::span<const Op> creationOps();
std::span<const Op> distanceOps();
std::span<const Op> elementaryOps();
std::span<const Op> embeddingOps();
std::span<const Op> indexingOps();
std::span<const Op> joiningOps();
std::span<const Op> logicOps();
std::span<const Op> lossOps();
std::span<const Op> marginOps();
std::span<const Op> matrixOps();
std::span<const Op> normOps();
std::span<const Op> orderOps();
std::span<const Op> productOps();
std::span<const Op> randomOps();
std::span<const Op> recurrentOps();
std::span<const Op> reductionOps();
std::span<const Op> resamplingOps();
std::span<const Op> scatteringOps();
std::span<const Op> specialOps();
std::span<const Op> viewOps();

struct FoundOp {
  /// Null if the target has no row.
  const Op* op = nullptr;
  /// The row's name that the target has, or is a form of.
  std::string_view name;
  bool isInPlace = false;
  bool isCopy = false;
};

FoundOp findOp(std::string_view target);

} // namespace ingot::importer
