#include <algorithm>
#include <array>
#include <charconv>
#include <functional>
#include <map>
#include <numeric>

#include <fmt/format.h>

#include <levin/core/error.h>
#include <levin/data/readers.h>
#include <levin/io/raw_array.h>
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

at::Tensor read_npy_array(const NpySource& source) {
  const NpyHeader header(source);

  // Fortran order is C order with the dimensions reversed.
  auto shape = header.shape();
  std::vector<int64_t> dimensions(shape.size());
  std::iota(dimensions.begin(), dimensions.end(), 0);
  if (header.is_fortran()) {
    std::ranges::reverse(shape);
    std::ranges::reverse(dimensions);
  }

  const uint64_t data_size = source.size - header.size();
  detail::check_array_fits(source.name, shape, header.type(), data_size);
  auto array = detail::allocate_array(source.name, shape, header.type());
  if (array.nbytes() != data_size) {
    header.fail(fmt::format("it has {} bytes of data, expected {}", data_size,
                            array.nbytes()));
  }
  source.read(array.data_ptr(), array.nbytes());

  if (header.is_big_endian()) {
    detail::swap_byte_order(array);
  }
  if (array.scalar_type() == at::kBool) {
    array = array.view(at::kByte).ne(0);
  }
  return array.permute(dimensions).contiguous();
}

}  // namespace

at::Tensor read_npy(const std::filesystem::path& path) {
  const detail::File file(path, detail::File::Mode::kRead);
  uint64_t offset = 0;
  const auto read = [&](void* into, size_t count) {
    file.read_at(offset, into, count);
    offset += count;
  };
  return read_npy_array(
      {.name = path.string(), .size = file.size(), .read = read});
}

Batch read_npz(const std::filesystem::path& path) {
  const detail::File file(path, detail::File::Mode::kRead);
  Batch fields;
  for (const auto& member : detail::list_zip_members(file, path.string())) {
    const std::string place =
        fmt::format("{}: {}", path.string(), detail::abridged(member.name));
    std::string_view name = member.name;
    if (name.ends_with(".npy")) {
      name.remove_suffix(4);
    }
    if (fields.contains(name)) {
      throw Error(place + ": is in the archive twice");
    }

    detail::ZipMemberReader reader(file, member, place);
    const auto read = std::bind_front(&detail::ZipMemberReader::read, &reader);
    fields.set(
        std::string(name),
        read_npy_array({.name = place, .size = member.size, .read = read}));
  }
  return fields;
}

}  // namespace levin
