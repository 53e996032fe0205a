#include "training/parquet/module.h"

#include <arrow/array.h>
#include <arrow/extension_type.h>
#include <arrow/io/file.h>
#include <arrow/record_batch.h>
#include <arrow/scalar.h>
#include <arrow/util/utf8.h>
#include <arrow/visit_array_inline.h>
#include <parquet/arrow/reader.h>
#include <parquet/file_reader.h>
#include <unistd.h>

namespace ingot {

namespace {

using Json = nlohmann::ordered_json;

constexpr int64_t kBatchRows = 256;
constexpr int64_t kBufferBytes = 1 << 20;

/// Makes JSON of one element of an array.
struct Cell {
  Json of(const arrow::Array& array, int64_t index) const {
    Cell cell = {request, row, index};
    if (array.IsValid(index))
      PARQUET_THROW_NOT_OK(arrow::VisitArrayInline(array, &cell));
    return std::move(cell.value);
  }

  // NOLINTNEXTLINE(readability-identifier-naming): Arrow's name.
  template <class Array> arrow::Status Visit(const Array& array) {
    value = convert(array);
    return arrow::Status::OK();
  }

  /// A column's objects all have the keys of any of them, so a null stands for an absent key.
  Json convert(const arrow::StructArray& array) const {
    Json::object_t members;
    members.reserve(array.num_fields());
    for (int i = 0; i < array.num_fields(); ++i) {
      if (Json member = of(*array.field(i), at); !member.is_null())
        members.emplace_back(array.type()->field(i)->name(), std::move(member));
    }
    return members;
  }

  Json convert(const arrow::MapArray& array) const {
    Json::object_t members;
    for (int64_t i = array.value_offset(at); i < array.value_offset(at + 1); ++i) {
      const Json key = of(*array.keys(), i);
      members.emplace_back(key.is_string() ? key.get<std::string>() : key.dump(),
                           of(*array.items(), i));
    }
    return members;
  }

  Json convert(const arrow::DictionaryArray& array) const {
    return of(*array.dictionary(), array.GetValueIndex(at));
  }

  Json convert(const arrow::ExtensionArray& array) const {
    Json stored = of(*array.storage(), at);
    if (array.extension_type()->extension_name() == "arrow.json" && stored.is_string())
      return request.parse(stored.get_ref<const std::string&>(), row);
    return stored;
  }

  template <class Array> Json convert(const Array& array) const {
    using Type = Array::TypeClass;
    if constexpr (arrow::is_string_type<Type>::value || std::same_as<Type, arrow::StringViewType>) {
      return array.GetView(at);
    } else if constexpr (arrow::is_integer_type<Type>::value ||
                         std::same_as<Type, arrow::BooleanType> ||
                         std::same_as<Type, arrow::FloatType> ||
                         std::same_as<Type, arrow::DoubleType>) {
      return array.Value(at);
    } else if constexpr (arrow::is_list_like_type<Type>::value) {
      Json::array_t items;
      for (int64_t i = 0; i < array.value_length(at); ++i)
        items.push_back(of(*array.values(), array.value_offset(at) + i));
      return items;
    } else if constexpr (arrow::is_temporal_type<Type>::value ||
                         arrow::is_decimal_type<Type>::value) {
      PARQUET_ASSIGN_OR_THROW(const auto scalar, array.GetScalar(at));
      return scalar->ToString();
    } else {
      return Json::binary({});
    }
  }

  const ParquetRequest& request;
  int64_t row;
  int64_t at = 0;
  Json value = {};
};

std::unique_ptr<parquet::arrow::FileReader> open(int descriptor) {
  PARQUET_ASSIGN_OR_THROW(const auto file, arrow::io::ReadableFile::Open(dup(descriptor)));
  // So that the memory does not grow with a row group.
  parquet::ReaderProperties pages;
  pages.enable_buffered_stream();
  pages.set_buffer_size(kBufferBytes);
  pages.set_page_checksum_verification(true);
  parquet::ArrowReaderProperties batches;
  batches.set_batch_size(kBatchRows);
  batches.set_pre_buffer(false);
  batches.set_arrow_extensions_enabled(true);

  parquet::arrow::FileReaderBuilder builder;
  PARQUET_THROW_NOT_OK(builder.Open(file, pages));
  PARQUET_ASSIGN_OR_THROW(auto reader, builder.properties(batches)->Build());
  return reader;
}

void read(const ParquetRequest& request) {
  const auto file = open(request.descriptor);
  const int64_t rows = file->parquet_reader()->metadata()->num_rows();
  PARQUET_ASSIGN_OR_THROW(const auto batches, file->GetRecordBatchReader());
  arrow::util::InitializeUTF8();
  if (!arrow::util::ValidateUTF8(batches->schema()->ToString()))
    throw parquet::ParquetException("the name of a column is not UTF-8");
  int64_t row = 0;
  for (const auto& next : *batches) {
    PARQUET_ASSIGN_OR_THROW(const auto batch, next);
    // This checks the strings' UTF-8 too.
    PARQUET_THROW_NOT_OK(batch->ValidateFull());
    for (int64_t index = 0; index < batch->num_rows(); ++index) {
      const Cell cell = {request, ++row};
      Json::object_t fields;
      fields.reserve(batch->num_columns());
      for (int column = 0; column < batch->num_columns(); ++column)
        fields.emplace_back(batch->column_name(column), cell.of(*batch->column(column), index));
      const double progress = static_cast<double>(row) / static_cast<double>(std::max(rows, row));
      if (!request.onRecord({std::move(fields), row, progress}))
        return;
    }
  }
  if (row != rows)
    throw parquet::ParquetException("it has ", row, " rows, and its footer says ", rows);
}

} // namespace

} // namespace ingot

void ingotReadParquet1(ingot::ParquetRequest& request) {
  try {
    ingot::read(request);
  } catch (const parquet::ParquetException& error) {
    request.fault = error.what();
  }
}
