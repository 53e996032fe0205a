#pragma once

#include <nlohmann/json.hpp>

#include <cstring>
#include <fstream>
#include <sstream>
#include <string>
#include <vector>

namespace ingot::test {

/// A safetensors file: the length of a JSON header, the header, and the tensors' bytes.
class Fixture {
public:
  /// One in fixtures/ by its name, or any by its absolute path.
  explicit Fixture(const std::string& name) {
    std::ifstream file;
    file.exceptions(std::ios::failbit);
    file.open(name.starts_with("/") ? name : "fixtures/" + name + ".safetensors", std::ios::binary);
    std::stringstream contents;
    contents << file.rdbuf();
    const std::string bytes = contents.str();
    uint64_t length = 0;
    std::memcpy(&length, bytes.data(), sizeof length);
    header_ = nlohmann::json::parse(bytes.substr(sizeof length, length));
    data_ = bytes.substr(sizeof length + length);
  }

  template <class Element = float> std::vector<Element> read(const std::string& name) const {
    const auto [begin, end] = header_.at(name).at("data_offsets").get<std::pair<size_t, size_t>>();
    std::vector<Element> values((end - begin) / sizeof(Element));
    std::memcpy(values.data(), &data_.at(begin), end - begin);
    return values;
  }

  std::vector<int64_t> shape(const std::string& name) const {
    return header_.at(name).at("shape").get<std::vector<int64_t>>();
  }

  /// The names below `folder`, without it.
  std::vector<std::string> list(const std::string& folder) const {
    std::vector<std::string> names;
    for (const auto& entry : header_.items())
      if (entry.key().starts_with(folder + "/"))
        names.push_back(entry.key().substr(folder.size() + 1));
    return names;
  }

private:
  nlohmann::json header_;
  std::string data_;
};

} // namespace ingot::test
