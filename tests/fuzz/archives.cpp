#include "tests/fuzz/archives.h"

namespace ingot::test {
namespace {

using Json = nlohmann::json;
using Pointer = Json::json_pointer;

void listPlaces(Json& value, const Pointer& place, std::vector<Pointer>& places) {
  if (!value.is_structured())
    return;
  // Stack traces are most of a program's text. Those of the first nodes are enough.
  if (value.contains("metadata") && places.size() > 200)
    value["metadata"] = Json::object();
  for (const auto& [key, inner] : value.items()) {
    places.push_back(place / key);
    listPlaces(inner, place / key, places);
  }
}

std::string keyOf(const Pointer& place) {
  const bool isIndex = place.back().find_first_not_of("0123456789") == std::string::npos;
  return isIndex ? place.parent_pointer().back() + "[]" : place.back();
}

Json oddValue(size_t choice) {
  static const Json kValues = Json::parse(R"([
      0, 1, -1, 2, -2, 3, 4, 5, 6, 7, 8, 12, 13, -100, 255, 65536, 2147483647, -2147483648,
      4294967296, 1099511627776, 9223372036854775807, -9223372036854775808, 18446744073709551615,
      0.5, -1.5, 1e300, true, false, null, "", "x", "Infinity", "-Infinity", "NaN", "a/b", "$a", "*",
      "a..b", [], {}, [0], [-1], [1, 1], [0, 0, 0], [[]], {"as_none": true}, {"as_int": 0},
      {"as_float": 0.5}, {"as_bool": true}, {"as_ints": []}, {"as_tensors": []},
      {"as_expr": {"expr_str": "s0"}}])");
  return kValues[choice % kValues.size()];
}

} // namespace

ArchiveEditor::ArchiveEditor(const std::string& name, const std::vector<std::string>& parts)
    : entries_(readZip("fixtures/pt2/" + name + ".pt2")) {
  for (const std::string& part : parts)
    listPlaces(parts_[part] = Json::parse(entries_.at(part)), Pointer() / part, places_);
  for (size_t i = 0; i < places_.size(); ++i)
    byKey_[keyOf(places_[i])].push_back(i);
}

ZipEntries ArchiveEditor::edited(std::string_view script) const {
  constexpr size_t kEditBytes = 5;
  constexpr size_t kMostEdits = 8;
  Json parts = parts_;
  script = script.substr(0, kEditBytes * kMostEdits);
  for (; script.size() >= kEditBytes; script.remove_prefix(kEditBytes)) {
    const auto byte = [&](size_t at) -> size_t { return static_cast<uint8_t>(script[at]); };
    const Pointer& place = places_[(byte(0) + (byte(1) << 8U)) % places_.size()];
    const size_t choice = byte(3) + (byte(4) << 8U);
    // An earlier edit may have removed it.
    if (!parts.contains(place))
      continue;
    Json& parent = parts[place.parent_pointer()];
    const std::vector<size_t>& alike = byKey_.at(keyOf(place));
    if (byte(2) % 8 < 3)
      parts[place] = oddValue(choice);
    else if (byte(2) % 8 < 6)
      parts[place] = parts_[places_[alike[choice % alike.size()]]];
    else if (parent.is_object())
      parent.erase(place.back());
    else if (byte(2) % 8 == 6)
      parent.erase(std::stoul(place.back()));
    else
      parent.push_back(Json(parts[place]));
  }
  ZipEntries entries = entries_;
  for (const auto& [name, part] : parts.items())
    entries[name] = part.dump();
  return entries;
}

} // namespace ingot::test
