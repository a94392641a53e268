#include <algorithm>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <levin/core/error.h>
#include <levin/core/tensors.h>
#include <levin/io/raw_array.h>
#include <levin/io/safetensors.h>
#include <levin/io/sharded_field.h>
#include <levin/support/text.h>

namespace levin::detail {
namespace {

std::string row_form(const StoredArray& array) {
  return fmt::format("{}[{}]", type_name(array.type),
                     fmt::join(std::span(array.shape).subspan(1), ", "));
}

Names names_in(const std::vector<StoredArray>& arrays) {
  Names names;
  for (const StoredArray& array : arrays) {
    names.push_back(array.name);
  }
  std::ranges::sort(names);
  return names;
}

/// The arrays of one file that `field` asks for.
std::vector<StoredArray> arrays_of(const fs::path& path,
                                   const std::string& field) {
  const fs::path kind = path.extension();
  if (kind == ".npy" && field.empty()) {
    throw Error(
        path.string() +
        R"(: an .npy file does not name its array. Say which field it is, in a config as in {"x": "x-*.npy", "y": "y-*.npy"})");
  }
  if (kind == ".npy") {
    return {stored_in_npy(path)};
  }
  if (kind != ".npz" && kind != ".safetensors") {
    throw Error(
        path.string() +
        R"(: expected a .npy, .npz or .safetensors file, or a pattern such as "folder/*.npz")");
  }

  // The arrays beside the wanted one may be such as Levin cannot read.
  if (kind == ".npz" && !field.empty()) {
    if (auto wanted = stored_in_npz(path, field); !wanted.empty()) {
      return wanted;
    }
  }
  auto arrays =
      kind == ".npz" ? stored_in_npz(path) : stored_in_safetensors(path);
  if (field.empty()) {
    return arrays;
  }
  const auto found = std::ranges::find(arrays, field, &StoredArray::name);
  if (found == arrays.end()) {
    throw Error(fmt::format("{}: has no array \"{}\", only {}", path.string(),
                            field, quoted_list(names_in(arrays))));
  }
  return {*found};
}

void check_rows_of_file(const std::vector<StoredArray>& arrays) {
  for (const StoredArray& array : arrays) {
    if (array.shape.empty()) {
      throw Error(array.place() +
                  ": is a scalar, expected a row for each sample. To leave it "
                  "out, name each field that you need");
    }
    if (array.shape[0] != arrays.front().shape[0]) {
      throw Error(fmt::format("{}: has {} rows, expected {} like \"{}\"",
                              array.place(), array.shape[0],
                              arrays.front().shape[0],
                              abridged(arrays.front().name)));
    }
  }
}

void add_set(const Shards& set, std::vector<ShardedField>& fields) {
  const std::vector<fs::path> paths = paths_matching(set.pattern);
  if (paths.empty()) {
    throw Error(set.pattern.string() + ": matches no file");
  }

  Names expected;
  for (const fs::path& path : paths) {
    std::vector<StoredArray> arrays = arrays_of(path, set.field);
    check_rows_of_file(arrays);
    if (path == paths.front()) {
      expected = names_in(arrays);
    } else if (names_in(arrays) != expected) {
      throw Error(fmt::format("{}: has the arrays {}, expected {} like {}",
                              path.string(), quoted_list(names_in(arrays)),
                              quoted_list(expected), paths.front().string()));
    }

    for (StoredArray& array : arrays) {
      const std::string name = set.field.empty() ? array.name : set.field;
      const auto known = std::ranges::find(fields, name, &ShardedField::name);
      (known == fields.end() ? fields.emplace_back(name) : *known)
          .append(std::move(array));
    }
  }
}

}  // namespace

void ShardedField::append(StoredArray array) {
  // An empty array has whatever type and shape its maker fell back on.
  if (!shards_.empty() && array.shape[0] == 0) {
    return;
  }
  if (rows() == 0) {
    shards_.clear();
  }

  if (!shards_.empty() && row_form(array) != row_form(shards_.front().array)) {
    const StoredArray& first = shards_.front().array;
    throw Error(fmt::format("{}: has rows of {}, expected {} like {}",
                            array.place(), row_form(array), row_form(first),
                            first.path.string()));
  }
  // The program may change its folder while the loader lives.
  array.path = fs::absolute(array.path);
  const int64_t end = rows() + array.shape[0];
  const auto written = fs::last_write_time(array.path);
  shards_.push_back(
      {.array = std::move(array), .end = end, .written = written});
}

std::string ShardedField::checksum_of_names() const {
  std::string names;
  for (const Shard& shard : shards_) {
    names += shard.array.path.filename();
  }
  return checksum_of(tensor_of_bytes(names));
}

at::Tensor ShardedField::allocate(std::vector<int64_t> lengths) const {
  const StoredArray& array = shards_.front().array;
  lengths.insert(lengths.end(), array.shape.begin() + 1, array.shape.end());
  return allocate_array(array.path, lengths, array.type);
}

at::Tensor ShardedField::read(std::span<const Slice> runs) const {
  int64_t count = 0;
  for (const Slice& run : runs) {
    count += run.length;
  }
  at::Tensor rows = allocate({count});

  int64_t done = 0;
  for (const Slice& run : runs) {
    const int64_t end = run.start + run.length;
    for (int64_t row = run.start; row < end;) {
      const Shard& shard =
          *std::ranges::upper_bound(shards_, row, {}, &Shard::end);
      const StoredArray& array = shard.array;
      const File file(array.path, File::Mode::kRead);
      if (fs::last_write_time(array.path) != shard.written) {
        throw Error(array.path.string() +
                    ": has changed since the loader read its header");
      }

      const int64_t length = std::min(end, shard.end) - row;
      read_rows(file, array, row - (shard.end - array.shape[0]),
                rows.narrow(0, done, length));
      row += length;
      done += length;
    }
  }
  return rows;
}

std::vector<ShardedField> find_sharded_fields(const std::vector<Shards>& sets) {
  std::vector<ShardedField> fields;
  for (const Shards& set : sets) {
    add_set(set, fields);
  }
  if (fields.empty()) {
    throw Error("ShardedLoader: expected at least one field");
  }

  for (const ShardedField& field : fields) {
    if (field.rows() != fields.front().rows()) {
      throw Error(fmt::format(
          "the files of the field \"{}\", from {} on, have {} rows, expected "
          "{} like those of the field \"{}\"",
          field.name(), field.first_file().string(), field.rows(),
          fields.front().rows(), fields.front().name()));
    }
  }
  return fields;
}

}  // namespace levin::detail
