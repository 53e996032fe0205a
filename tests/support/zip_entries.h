// Takes a zip file apart and puts one together, to make damaged archives. Needs libzip.
#pragma once

#include <zip.h>

#include <filesystem>
#include <map>
#include <stdexcept>
#include <string>

namespace ingot::test {

/// By their names below the top folder.
using ZipEntries = std::map<std::string, std::string>;

inline ZipEntries readZip(const std::filesystem::path& file) {
  zip_t* archive = zip_open(file.c_str(), ZIP_RDONLY, nullptr);
  if (!archive)
    throw std::runtime_error("cannot read " + file.string());
  ZipEntries entries;
  for (int64_t index = 0; index < zip_get_num_entries(archive, 0); ++index) {
    zip_stat_t stat;
    zip_stat_index(archive, index, 0, &stat);
    const std::string name = stat.name;
    std::string& content = entries[name.substr(name.find('/') + 1)];
    content.resize(stat.size);
    zip_file_t* entry = zip_fopen_index(archive, index, 0);
    zip_fread(entry, content.data(), content.size());
    zip_fclose(entry);
  }
  zip_discard(archive);
  return entries;
}

inline std::filesystem::path writeZip(const std::filesystem::path& file, const ZipEntries& entries,
                                      int compression = ZIP_CM_STORE) {
  zip_t* archive = zip_open(file.c_str(), ZIP_CREATE | ZIP_TRUNCATE, nullptr);
  for (const auto& [name, content] : entries) {
    zip_source_t* source = zip_source_buffer(archive, content.data(), content.size(), 0);
    zip_set_file_compression(archive, zip_file_add(archive, ("top/" + name).c_str(), source, 0),
                             compression, 1);
  }
  if (zip_close(archive) != 0)
    throw std::runtime_error("cannot write " + file.string());
  return file;
}

} // namespace ingot::test
