#include "training/data/formats.h"

#include "runtime/base/refuse.h"
#include "runtime/base/unicode.h"

#include <algorithm>
#include <span>
#include <utility>

namespace ingot {

namespace {

using namespace std::string_view_literals;

constexpr const char* kToRecords =
    R"(save its rows as JSON Lines with "text", or with "prompt" and )"
    R"("completion", as pandas' `to_json(orient="records")` does)";
constexpr const char* kToParquet = "save it as Parquet, as `Dataset.to_parquet` does";
constexpr const char* kToArrays =
    "save token ids with `array.astype('uint32').tofile('ids.bin')`, and tensors as .safetensors";
constexpr const char* kUnpack = "unpack it first: only gzip and zstd of one file are read";
constexpr const char* kExtract = "save its text as UTF-8";

/// Text can start with some of these signatures too, so they count only in what is not text.
constexpr ForeignFormat kBinaryFormats[] = {
    {"PARE", 0, "an encrypted Parquet file", "save it without encryption"},
    {"ARROW1", 0, "an Arrow file", kToParquet},
    {"\xff\xff\xff\xff", 0, "an Arrow stream", kToParquet},
    {"SQLite format 3", 0, "an SQLite database", kToRecords},
    {"\x93NUMPY", 0, "a NumPy .npy file", kToArrays},
    {"\x89HDF", 0, "an HDF5 file", kToArrays},
    {"PK\3\4", 0, "a zip archive, as .npz, .pt, .docx and .xlsx files are", kUnpack},
    {"ustar", 257, "a tar archive", kUnpack},
    {"\xfd\x37zXZ", 0, "compressed with xz", kUnpack},
    {"1AY&SY", 4, "compressed with bzip2", kUnpack},
    {"\x04\x22\x4d\x18", 0, "compressed with LZ4", kUnpack},
    {"7z\xbc\xaf", 0, "a 7z archive", kUnpack},
    {"\x1f\x8b\x08", 0, "compressed with gzip, and cut short or compressed again", kUnpack},
    {"\x28\xb5\x2f\xfd", 0, "compressed with zstd, and compressed again", kUnpack},
    {"\xd0\xcf\x11\xe0", 0, "a Microsoft Office file", kExtract},
    {"\x89PNG", 0, "a PNG image"},
    {"JFIF\0"sv, 6, "a JPEG image"},
    {"Exif\0"sv, 6, "a JPEG image"},
    {"GIF8", 0, "a GIF image"},
    {"WEBP", 8, "a WebP image"},
    {"WAVE", 8, "a WAV sound"},
    {"\x80\x02\x8a\x0a", 0, "a PyTorch pickle"},
    {"\x80\x04\x95", 0, "a Python pickle"},
    {"\x80\x05\x95", 0, "a Python pickle"},
    {"GGUF", 0, "a GGUF model"},
    {"\177ELF", 0, "an executable"},
    {"INGT", 4, "an Ingot program"},
};

constexpr ForeignFormat kTextFormats[] = {
    {"%PDF-", 0, "a PDF document", kExtract},
    {"version https://git-lfs", 0, "a Git LFS pointer", "fetch the data with `git lfs pull`"},
};

constexpr ForeignFormat kTable = {"", 0, "a CSV or TSV table", kToRecords};

const ForeignFormat* find(std::span<const ForeignFormat> formats, std::string_view start) {
  const auto found = std::ranges::find_if(formats, [&](const ForeignFormat& format) {
    return start.substr(std::min(format.offset, start.size())).starts_with(format.signature);
  });
  return found == formats.end() ? nullptr : &*found;
}

/// Whether the first line is two or more one-word names, one of which is a common column name.
bool hasTableHeader(std::string_view start) {
  constexpr std::string_view kColumns[] = {"text",     "prompt", "completion", "instruction",
                                           "question", "input",  "content",    "label",
                                           "title",    "id"};
  std::string_view line = start.substr(0, start.find_first_of("\r\n"));
  int names = 0;
  bool hasColumn = false;
  for (; !line.empty(); ++names) {
    std::string_view name = line.substr(0, line.find_first_of(",;\t"));
    line.remove_prefix(std::min(name.size() + 1, line.size()));
    name.remove_prefix(std::min(name.find_first_not_of(" \""), name.size()));
    name = name.substr(0, name.find_last_not_of('"') + 1);
    if (name.find_first_of(" .?!:[]{}") != std::string_view::npos)
      return false;
    hasColumn |= std::ranges::find(kColumns, asciiLowerCase(name)) != std::end(kColumns);
  }
  return names > 1 && hasColumn;
}

/// Whether a header without sentences and at least two more rows all have one number of fields.
bool hasTableRows(std::string_view start, char separator) {
  constexpr int kFewestRows = 3;
  const std::string_view header = start.substr(0, start.find_first_of("\r\n"));
  const int64_t separators = std::ranges::count(header, separator);
  if (separators == 0 || header.ends_with(separator) ||
      header.find(std::string{separator, ' '}) != std::string_view::npos ||
      header.find_first_of("?!:[]{}=<>") != std::string_view::npos)
    return false;
  int rows = 0;
  int64_t seen = 0;
  bool isQuoted = false;
  char last = '\n';
  for (const char byte : start) {
    isQuoted ^= byte == '"';
    const bool endsLine = !isQuoted && (byte == '\n' || byte == '\r');
    seen += !isQuoted && byte == separator ? 1 : 0;
    if (endsLine && last != '\n' && last != '\r') {
      if (std::exchange(seen, 0) != separators)
        return false;
      ++rows;
    }
    last = byte;
  }
  return rows >= kFewestRows;
}

bool isTable(std::string_view start, std::string_view extension) {
  if (extension == ".csv" || extension == ".tsv" || hasTableHeader(start))
    return true;
  // The name says that the lines are meant as they stand.
  if (extension == ".txt" || extension == ".md" || extension == ".bin")
    return false;
  return std::ranges::any_of(",;\t"sv,
                             [&](char separator) { return hasTableRows(start, separator); });
}

} // namespace

const ForeignFormat* foreignFormatOf(std::string_view start, std::string_view extension) {
  if (const ForeignFormat* format = find(kTextFormats, start))
    return format;
  if (const ForeignFormat* format = find(kBinaryFormats, start); format && !areText(start))
    return format;
  return isTable(start, extension) ? &kTable : nullptr;
}

void refuseFormat(const std::filesystem::path& path, const ForeignFormat& format) {
  refuse("'{}' is {}; {}", path.c_str(), format.name,
         format.advice ? format.advice : "give text, JSON, a token file or .safetensors");
}

bool areBinary(std::string_view bytes) {
  // Exports leave a stray NUL here and there, and terminals their escapes and backspaces.
  uint32_t controls = 0;
  for (const uint8_t byte : bytes)
    controls += static_cast<uint32_t>(byte < '\b') +
                static_cast<uint32_t>(static_cast<uint8_t>(byte - 0x0e) < '\x1b' - 0x0e);
  return controls > 3 + (bytes.size() / 32);
}

bool areText(std::string_view bytes) {
  constexpr size_t kLongestCut = 3;
  return !areBinary(bytes) && validLength(bytes) + kLongestCut >= bytes.size();
}

} // namespace ingot
