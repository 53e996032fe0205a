#pragma once

#include <ingot/types.h>
#include <nlohmann/json.hpp>

#include <string>
#include <vector>

namespace ingot::test {

/// Makes the bytes of a safetensors file, without the product's writer.
class TensorFile {
public:
  /// `type` is in the format's spelling, such as "I64".
  template <class Element>
  TensorFile& add(const std::string& name, const std::string& type, const Shape& shape,
                  const std::vector<Element>& values) {
    const size_t begin = data_.size();
    data_.append(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(Element));
    header_[name] = {{"dtype", type}, {"shape", shape}, {"data_offsets", {begin, data_.size()}}};
    return *this;
  }

  std::string bytes() const {
    const std::string header = header_.dump();
    const uint64_t length = header.size();
    return std::string(reinterpret_cast<const char*>(&length), sizeof length) + header + data_;
  }

private:
  nlohmann::json header_ = nlohmann::json::object();
  std::string data_;
};

} // namespace ingot::test
