// The descriptors of the stand-in for cuDNN: lists of typed attributes.
#pragma once

#include <cudnn_graph.h>

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace ingot::sim::cudnn {

struct Refusal {
  cudnnStatus_t status;
  std::string reason;
};

/// For a call that is wrong.
void require(bool holds, std::string_view reason);
/// For a call that the real library has no engine for.
void requireSupport(bool holds, std::string_view reason);

struct Descriptor {
  using Name = cudnnBackendAttributeName_t;
  using Type = cudnnBackendAttributeType_t;

  /// These two check all that cudnnBackendSetAttribute and cudnnBackendGetAttribute do.
  void set(Name name, Type type, int64_t count, const void* elements);
  int64_t get(Name name, Type type, int64_t most, void* elements) const;
  /// Refuses unless it has all the attributes that its kind needs.
  void checkComplete() const;

  bool has(Name name) const { return words.contains(name) || children.contains(name); }
  int64_t word(Name name) const { return words.at(name).front(); }
  bool flag(Name name) const { return has(name) && word(name) != 0; }
  const Descriptor& child(Name name) const { return children.at(name).front(); }

  cudnnBackendDescriptorType_t kind;
  bool isFinalized = false;
  /// The bits of numbers, enumerators and pointers.
  std::map<Name, std::vector<int64_t>> words = {};
  /// Copies, as the real library takes.
  std::map<Name, std::vector<Descriptor>> children = {};
};

} // namespace ingot::sim::cudnn
