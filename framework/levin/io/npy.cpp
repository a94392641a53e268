#include <algorithm>
#include <array>
#include <charconv>
#include <functional>
#include <map>
#include <set>

#include <fmt/format.h>

#include <levin/core/error.h>
#include <levin/data/readers.h>
#include <levin/io/raw_array.h>
#include <levin/io/stored_array.h>
#include <levin/io/zip.h>
#include <levin/support/file.h>
#include <levin/support/text.h>

namespace levin {
namespace {

constexpr std::string_view kNpyMagic = "\x93NUMPY";
constexpr uint32_t kLargestNpyHeader = 1U << 16;

/// The bytes of one array, in a file of their own or in an archive. Each call
/// of `read` goes on where the last one ended.
struct NpySource {
  std::string name;
  uint64_t size;
  std::function<void(void* into, size_t count)> read;
};

/// The header is a Python dict literal with three known keys.
class NpyHeader {
 public:
  explicit NpyHeader(const NpySource& source) : name_(source.name) {
    std::string start(std::min<uint64_t>(source.size, 8), '\0');
    source.read(start.data(), start.size());
    if (start.starts_with("PK\x03\x04")) {
      fail("it is a zip file. Read an .npz file with levin::read_npz");
    }
    if (start.size() < 8 || !start.starts_with(kNpyMagic) || start[6] < 1 ||
        start[6] > 3) {
      fail("it does not start with NumPy's mark and a version from 1 to 3");
    }

    const size_t length_bytes = start[6] == 1 ? 2 : 4;
    uint32_t length = 0;
    source.read(&length, length_bytes);
    if (length > kLargestNpyHeader) {
      fail(fmt::format("its header has {} bytes, and the limit is {}", length,
                       kLargestNpyHeader));
    }
    text_.resize(length);
    source.read(text_.data(), length);
    size_ = start.size() + length_bytes + length;
  }

  uint64_t size() const { return size_; }
  bool is_big_endian() const { return value("descr").starts_with("'>"); }
  bool is_fortran() const { return value("fortran_order").starts_with("True"); }

  at::ScalarType type() const {
    static const std::map<std::string_view, at::ScalarType> types = {
        {"b1", at::kBool},         {"u1", at::kByte},
        {"u2", at::kUInt16},       {"u4", at::kUInt32},
        {"u8", at::kUInt64},       {"i1", at::kChar},
        {"i2", at::kShort},        {"i4", at::kInt},
        {"i8", at::kLong},         {"f2", at::kHalf},
        {"f4", at::kFloat},        {"f8", at::kDouble},
        {"c8", at::kComplexFloat}, {"c16", at::kComplexDouble}};

    const auto written = enclosed("descr", '\'', '\'');
    const auto found =
        written.empty() ? types.end() : types.find(written.substr(1));
    if (found == types.end()) {
      fail(fmt::format("it holds \"{}\", expected numbers or booleans",
                       detail::abridged(written)));
    }
    return found->second;
  }

  std::vector<int64_t> shape() const {
    std::vector<int64_t> shape;
    auto rest = detail::trimmed(enclosed("shape", '(', ')'));
    while (!rest.empty()) {
      int64_t length = -1;
      std::from_chars(rest.data(), rest.data() + rest.size(), length);
      if (length < 0 || shape.size() == 64) {
        fail("its shape is not a list of at most 64 whole numbers");
      }
      shape.push_back(length);
      const size_t comma = rest.find(',');
      rest = comma == std::string::npos
                 ? ""
                 : detail::trimmed(rest.substr(comma + 1));
    }
    return shape;
  }

  [[noreturn]] void fail(std::string_view problem) const {
    throw Error(
        fmt::format("{}: cannot be read as an NPY file: {}", name_, problem));
  }

 private:
  /// The header's text from the start of a key's value to the end of the
  /// header.
  std::string_view value(std::string_view key) const {
    const size_t colon = text_.find(':', text_.find(fmt::format("'{}'", key)));
    if (colon == std::string::npos) {
      fail(fmt::format("its header has no \"{}\"", key));
    }
    return detail::trimmed(std::string_view(text_).substr(colon + 1));
  }

  std::string_view enclosed(std::string_view key, char open, char close) const {
    const auto text = value(key);
    const size_t end = text.find(close, 1);
    if (!text.starts_with(open) || end == std::string::npos) {
      fail(fmt::format("its \"{}\" is not that of a plain array", key));
    }
    return text.substr(1, end - 1);
  }

  std::string name_;
  std::string text_;
  uint64_t size_ = 0;
};

/// Reads the header. The offset counts from the start of the source.
detail::StoredArray describe_npy(const NpySource& source) {
  const NpyHeader header(source);
  detail::StoredArray array{.path = source.name,
                            .offset = header.size(),
                            .shape = header.shape(),
                            .type = header.type(),
                            .is_big_endian = header.is_big_endian(),
                            .is_fortran = header.is_fortran()};

  const uint64_t found = source.size - header.size();
  detail::check_array_fits(source.name, array.shape, array.type, found);
  const uint64_t expected =
      c10::multiply_integers(array.shape) * c10::elementSize(array.type);
  if (found != expected) {
    header.fail(
        fmt::format("it has {} bytes of data, expected {}", found, expected));
  }
  return array;
}

at::Tensor read_npy_array(const NpySource& source) {
  const detail::StoredArray stored = describe_npy(source);
  const at::Tensor array = detail::allocate_array(
      source.name,
      stored.is_fortran ? detail::reversed(stored.shape) : stored.shape,
      stored.type);
  source.read(array.data_ptr(), array.nbytes());
  detail::into_native_form(array, stored.is_big_endian);
  return stored.is_fortran ? detail::from_fortran_order(array).contiguous()
                           : array;
}

NpySource npy_source(const detail::File& file,
                     const std::filesystem::path& path) {
  return {
      .name = path.string(),
      .size = file.size(),
      .read = [&file, offset = uint64_t{0}](void* into, size_t count) mutable {
        file.read_at(offset, into, count);
        offset += count;
      }};
}

/// Calls `take` with each array's name, its member and its bytes.
template <typename Take>
void for_each_in_npz(const std::filesystem::path& path, const Take& take) {
  const detail::File file(path, detail::File::Mode::kRead);
  std::set<std::string> names;
  for (const auto& member : detail::list_zip_members(file, path.string())) {
    const std::string place =
        fmt::format("{}: {}", path.string(), detail::abridged(member.name));
    std::string name = member.name;
    if (name.ends_with(".npy")) {
      name.resize(name.size() - 4);
    }
    if (!names.insert(name).second) {
      throw Error(place + ": is in the archive twice");
    }

    detail::ZipMemberReader reader(file, member, place);
    const auto read = std::bind_front(&detail::ZipMemberReader::read, &reader);
    take(name, member,
         NpySource{.name = place, .size = member.size, .read = read});
  }
}

}  // namespace

at::Tensor read_npy(const std::filesystem::path& path) {
  const detail::File file(path, detail::File::Mode::kRead);
  return read_npy_array(npy_source(file, path));
}

at::Tensor map_npy(const std::filesystem::path& path) {
  return detail::map_array(detail::stored_in_npy(path));
}

Batch read_npz(const std::filesystem::path& path) {
  Batch fields;
  for_each_in_npz(path, [&](const std::string& name, const detail::ZipMember&,
                            const NpySource& source) {
    fields.set(name, read_npy_array(source));
  });
  return fields;
}

detail::StoredArray detail::stored_in_npy(const fs::path& path) {
  const File file(path, File::Mode::kRead);
  return describe_npy(npy_source(file, path));
}

std::vector<detail::StoredArray> detail::stored_in_npz(
    const fs::path& path, const std::string& only) {
  std::vector<StoredArray> arrays;
  for_each_in_npz(path, [&](const std::string& name, const ZipMember& member,
                            const NpySource& source) {
    if (!only.empty() && name != only) {
      return;
    }
    if (member.is_deflated) {
      throw Error(source.name +
                  ": is compressed, so it cannot be read in parts. Write it "
                  "with numpy.savez, not numpy.savez_compressed");
    }
    StoredArray& array = arrays.emplace_back(describe_npy(source));
    array.path = path;
    array.name = name;
    array.offset += member.offset;
  });
  return arrays;
}

}  // namespace levin
