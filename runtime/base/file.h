// Files and mappings of the operating system, each closed with its owner.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>

namespace ingot {

/// What `errno` means, such as "No such file or directory".
std::string lastSystemError();

struct Unmapper {
  size_t bytes = 0;
  void operator()(uint8_t* start) const;
};

/// The result of `mmap`.
using Mapping = std::unique_ptr<uint8_t, Unmapper>;

/// An open file. Failing to open one is an InputError; a failure after that is an Error.
class File {
public:
  /// Refuses all but a regular file.
  static File openToRead(const std::filesystem::path& path);
  /// Creates the file if there is none, and leaves what it holds.
  static File openToWrite(const std::filesystem::path& path);
  /// Opens a folder for `sync`, which makes its entries durable.
  static File openFolder(const std::filesystem::path& path);
  /// A file that exists only in memory; `name` shows in debuggers and profilers.
  static File inMemory(const std::string& name);
  /// A file without a name, to write and read, in $TMPDIR or else /var/tmp: /tmp may be memory.
  static File temporary();

  /// Takes over a descriptor. `name` is for messages.
  File(int descriptor, std::string name);
  File(File&& other) noexcept;
  File& operator=(File&& other) noexcept;
  ~File();

  int descriptor() const { return descriptor_; }
  size_t size() const;
  /// Maps the whole file, which must not be empty, for reading. The mapping may outlive the File.
  Mapping map() const;

  /// Fills `bytes`; it is an Error if the file ends first.
  void read(uint64_t offset, std::span<std::byte> bytes) const;
  void write(std::span<const std::byte> bytes);
  /// Goes on writing at `offset`.
  void seek(uint64_t offset);
  /// Cuts a regular file to `bytes` and goes on writing there. Leaves a pipe or a terminal alone.
  void truncate(uint64_t bytes = 0);
  /// Waits until the storage device holds all that was written.
  void sync();
  /// Locks the file until it is closed, as it is when the process dies. False if another has it.
  /// On a file system without locks it is always true.
  bool tryLock();
  /// A second descriptor for the file. The two share their position.
  File duplicate() const;
  /// Moves the file to a higher descriptor.
  void renumber();

private:
  [[noreturn]] void fail(const char* action) const;

  int descriptor_;
  std::string name_;
};

} // namespace ingot
