#include "training/data/parquet_records.h"

#include "runtime/base/file.h"
#include "runtime/base/json.h"
#include "runtime/base/refuse.h"
#include "runtime/base/unicode.h"
#include "training/parquet/module.h"

#include <dlfcn.h>

namespace ingot {

namespace {

namespace fs = std::filesystem;

constexpr const char* kModule = "libingot-parquet.so";

/// The tools have it in their installation. Other programs link it, as Ingot::parquet.
decltype(&ingotReadParquet1) loadModule(const fs::path& forFile) {
  std::error_code unknown;
  const fs::path own =
      fs::read_symlink("/proc/self/exe", unknown).parent_path() / INGOT_MODULE_FOLDER / kModule;
  void* library = dlopen(fs::exists(own, unknown) ? own.c_str() : kModule, RTLD_NOW);
  void* function = library ? dlsym(library, "ingotReadParquet1") : nullptr;
  if (!function)
    refuse("'{}' is a Parquet file, and the Parquet module cannot be loaded ({}); scripts/build "
           "builds it, and a program of your own links Ingot::parquet",
           forFile.c_str(), dlerror());
  return reinterpret_cast<decltype(&ingotReadParquet1)>(function);
}

} // namespace

void readParquetRecords(const fs::path& path, const OnRecord& onRecord) {
  const File file = File::openToRead(path);
  const auto parse = [&](std::string_view text, int64_t row) {
    try {
      return parseOrderedJson(text);
    } catch (const InputError& error) {
      refuse("'{}' row {}: a cell of the type JSON is malformed: {}", path.c_str(), row,
             error.what());
    }
  };
  ParquetRequest request = {file.descriptor(), onRecord, parse};
  loadModule(path)(request);
  if (!request.fault.empty())
    refuse("'{}' is a Parquet file that is damaged or cut short: {}", path.c_str(),
           printable(request.fault));
}

} // namespace ingot
