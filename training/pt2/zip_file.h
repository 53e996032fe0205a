// The entries of a zip file, under their names below its one top folder.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <span>
#include <string>

struct zip;
struct zip_file;

namespace ingot::pt2 {

/// All methods throw an InputError, without the file's name, if it is damaged or past a limit.
class Zip {
public:
  struct Entry {
    uint64_t index = 0;
    uint64_t bytes = 0;
    bool isChecked = false;
  };

  explicit Zip(const std::filesystem::path& path);

  const std::map<std::string, Entry, std::less<>>& entries() const { return entries_; }
  bool contains(std::string_view name) const { return entries_.contains(name); }
  uint64_t bytesOf(const std::string& name) const;

  /// A whole entry, checked.
  std::string text(const std::string& name);
  /// Fills `bytes` from `offset` on. It is quickest to read an entry from its start to its end.
  void read(const std::string& name, uint64_t offset, std::span<std::byte> bytes);
  /// Compares the entry with its size and its checksum, reading whatever `read` has not.
  void check(const std::string& name);

private:
  struct Closer {
    void operator()(zip* archive) const;
    void operator()(zip_file* entry) const;
  };

  void listEntries(uint64_t fileBytes);
  void moveTo(const std::string& name, uint64_t offset);
  void readOn(std::span<std::byte> bytes);
  [[noreturn]] void refuseOpenEntry(std::string_view fault);

  std::unique_ptr<zip, Closer> archive_;
  std::map<std::string, Entry, std::less<>> entries_;
  std::unique_ptr<zip_file, Closer> open_;
  std::string openName_;
  uint64_t position_ = 0;
};

} // namespace ingot::pt2
