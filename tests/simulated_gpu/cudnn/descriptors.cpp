#include "tests/simulated_gpu/cudnn/descriptors.h"

#include <algorithm>
#include <cstring>

namespace ingot::sim::cudnn {

namespace {

enum class Use : uint8_t { required, optional, readOnly };

struct Rule {
  cudnnBackendDescriptorType_t kind;
  Descriptor::Name name;
  Descriptor::Type type;
  Use use;
};

#define RULE(kind, name, type, use)                                                                \
  {CUDNN_BACKEND_##kind##_DESCRIPTOR, CUDNN_ATTR_##kind##_##name, CUDNN_TYPE_##type, Use::use}

/// From the reference of the backend API. No other attribute is simulated.
constexpr Rule kRules[] = {
    RULE(TENSOR, UNIQUE_ID, INT64, required),
    RULE(TENSOR, DATA_TYPE, DATA_TYPE, required),
    RULE(TENSOR, BYTE_ALIGNMENT, INT64, required),
    RULE(TENSOR, DIMENSIONS, INT64, required),
    RULE(TENSOR, STRIDES, INT64, required),
    RULE(TENSOR, IS_VIRTUAL, BOOLEAN, optional),
    RULE(TENSOR, IS_BY_VALUE, BOOLEAN, optional),
    RULE(POINTWISE, MODE, POINTWISE_MODE, required),
    RULE(POINTWISE, MATH_PREC, DATA_TYPE, required),
    RULE(POINTWISE, AXIS, INT64, optional),
    RULE(OPERATION_POINTWISE, PW_DESCRIPTOR, BACKEND_DESCRIPTOR, required),
    RULE(OPERATION_POINTWISE, XDESC, BACKEND_DESCRIPTOR, required),
    RULE(OPERATION_POINTWISE, BDESC, BACKEND_DESCRIPTOR, optional),
    RULE(OPERATION_POINTWISE, TDESC, BACKEND_DESCRIPTOR, optional),
    RULE(OPERATION_POINTWISE, YDESC, BACKEND_DESCRIPTOR, required),
    RULE(OPERATION_POINTWISE, ALPHA1, FLOAT, optional),
    RULE(OPERATION_POINTWISE, ALPHA2, FLOAT, optional),
    RULE(MATMUL, COMP_TYPE, DATA_TYPE, required),
    RULE(OPERATION_MATMUL, DESC, BACKEND_DESCRIPTOR, required),
    RULE(OPERATION_MATMUL, ADESC, BACKEND_DESCRIPTOR, required),
    RULE(OPERATION_MATMUL, BDESC, BACKEND_DESCRIPTOR, required),
    RULE(OPERATION_MATMUL, CDESC, BACKEND_DESCRIPTOR, required),
    RULE(REDUCTION, OPERATOR, REDUCTION_OPERATOR_TYPE, required),
    RULE(REDUCTION, COMP_TYPE, DATA_TYPE, required),
    RULE(OPERATION_REDUCTION, DESC, BACKEND_DESCRIPTOR, required),
    RULE(OPERATION_REDUCTION, XDESC, BACKEND_DESCRIPTOR, required),
    RULE(OPERATION_REDUCTION, YDESC, BACKEND_DESCRIPTOR, required),
    RULE(OPERATION_RESHAPE, XDESC, BACKEND_DESCRIPTOR, required),
    RULE(OPERATION_RESHAPE, YDESC, BACKEND_DESCRIPTOR, required),
    RULE(OPERATIONGRAPH, HANDLE, HANDLE, required),
    RULE(OPERATIONGRAPH, OPS, BACKEND_DESCRIPTOR, required),
    RULE(ENGINEHEUR, OPERATION_GRAPH, BACKEND_DESCRIPTOR, required),
    RULE(ENGINEHEUR, MODE, HEUR_MODE, required),
    RULE(ENGINEHEUR, RESULTS, BACKEND_DESCRIPTOR, readOnly),
    RULE(ENGINE, OPERATION_GRAPH, BACKEND_DESCRIPTOR, required),
    RULE(ENGINE, GLOBAL_INDEX, INT64, required),
    RULE(ENGINE, NUMERICAL_NOTE, NUMERICAL_NOTE, readOnly),
    RULE(KNOB_CHOICE, KNOB_TYPE, KNOB_TYPE, required),
    RULE(KNOB_CHOICE, KNOB_VALUE, INT64, required),
    RULE(ENGINECFG, ENGINE, BACKEND_DESCRIPTOR, required),
    RULE(ENGINECFG, KNOB_CHOICES, BACKEND_DESCRIPTOR, optional),
    RULE(ENGINECFG, WORKSPACE_SIZE, INT64, readOnly),
    RULE(EXECUTION_PLAN, ENGINE_CONFIG, BACKEND_DESCRIPTOR, required),
    RULE(EXECUTION_PLAN, WORKSPACE_SIZE, INT64, readOnly),
    RULE(VARIANT_PACK, UNIQUE_IDS, INT64, required),
    RULE(VARIANT_PACK, DATA_POINTERS, VOID_PTR, required),
    RULE(VARIANT_PACK, WORKSPACE, VOID_PTR, required),
};

#undef RULE

const Rule& ruleOf(const Descriptor& descriptor, Descriptor::Name name, Descriptor::Type type) {
  const Rule* rule = std::ranges::find(kRules, name, &Rule::name);
  require(rule != std::end(kRules), "an attribute is not simulated");
  require(rule->kind == descriptor.kind, "an attribute is of another kind of descriptor");
  require(rule->type == type, "an attribute has another type");
  return *rule;
}

size_t sizeOf(Descriptor::Type type) {
  if (type == CUDNN_TYPE_BOOLEAN)
    return sizeof(bool);
  const bool isWide =
      type == CUDNN_TYPE_INT64 || type == CUDNN_TYPE_HANDLE || type == CUDNN_TYPE_VOID_PTR;
  return isWide ? sizeof(int64_t) : sizeof(int32_t);
}

} // namespace

void require(bool holds, std::string_view reason) {
  if (!holds)
    throw Refusal{CUDNN_STATUS_BAD_PARAM, std::string(reason)};
}

void requireSupport(bool holds, std::string_view reason) {
  if (!holds)
    throw Refusal{CUDNN_STATUS_NOT_SUPPORTED, std::string(reason)};
}

void Descriptor::set(Name name, Type type, int64_t count, const void* elements) {
  require(!isFinalized, "a descriptor is changed after it was finalized");
  require(ruleOf(*this, name, type).use != Use::readOnly, "an attribute cannot be set");
  require(count > 0 && elements, "an attribute has no elements");
  words.erase(name);
  children.erase(name);
  for (int64_t i = 0; i < count; ++i) {
    if (type == CUDNN_TYPE_BACKEND_DESCRIPTOR) {
      const Descriptor* given = static_cast<const Descriptor* const*>(elements)[i];
      require(given && given->isFinalized, "a descriptor is used before it is finalized");
      children[name].push_back(*given);
    } else {
      std::memcpy(&words[name].emplace_back(),
                  static_cast<const std::byte*>(elements) + (i * sizeOf(type)), sizeOf(type));
    }
  }
}

int64_t Descriptor::get(Name name, Type type, int64_t most, void* elements) const {
  require(isFinalized, "a descriptor is read before it is finalized");
  ruleOf(*this, name, type);
  if (!has(name))
    return 0;
  const bool areDescriptors = type == CUDNN_TYPE_BACKEND_DESCRIPTOR;
  const int64_t count =
      std::min(most, areDescriptors ? std::ssize(children.at(name)) : std::ssize(words.at(name)));
  for (int64_t i = 0; i < count; ++i) {
    if (areDescriptors) {
      Descriptor* place = static_cast<Descriptor**>(elements)[i];
      const Descriptor& own = children.at(name)[i];
      require(place && place->kind == own.kind, "the caller must create the descriptors it gets");
      *place = own;
    } else {
      std::memcpy(static_cast<std::byte*>(elements) + (i * sizeOf(type)), &words.at(name)[i],
                  sizeOf(type));
    }
  }
  return count;
}

void Descriptor::checkComplete() const {
  for (const Rule& rule : kRules)
    require(rule.kind != kind || rule.use != Use::required || has(rule.name),
            "a descriptor lacks an attribute");
}

} // namespace ingot::sim::cudnn
