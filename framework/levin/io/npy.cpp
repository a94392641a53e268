#include <algorithm>
#include <array>
#include <charconv>
#include <map>
#include <numeric>

#include <ATen/ops/empty.h>
#include <fmt/format.h>

#include <levin/core/error.h>
#include <levin/data/readers.h>
#include <levin/io/raw_array.h>
#include <levin/support/file.h>
#include <levin/support/text.h>

namespace levin {
namespace {

constexpr std::string_view kNpyMagic = "\x93NUMPY";
constexpr uint32_t kLargestNpyHeader = 1U << 16;

/// The header is a Python dict literal with three known keys.
class NpyHeader {
 public:
  NpyHeader(const detail::File& file, std::filesystem::path path)
      : path_(std::move(path)) {
    std::string start(std::min<uint64_t>(file.size(), 8), '\0');
    file.read_at(0, start.data(), start.size());
    if (start.size() < 8 || !start.starts_with(kNpyMagic) || start[6] < 1 ||
        start[6] > 3) {
      fail("it does not start with NumPy's mark and a version from 1 to 3");
    }

    const size_t length_bytes = start[6] == 1 ? 2 : 4;
    uint32_t length = 0;
    file.read_at(start.size(), &length, length_bytes);
    if (length > kLargestNpyHeader) {
      fail(fmt::format("its header has {} bytes, and the limit is {}", length,
                       kLargestNpyHeader));
    }
    text_.resize(length);
    file.read_at(start.size() + length_bytes, text_.data(), length);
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
    throw Error(fmt::format("{}: cannot be read as an NPY file: {}",
                            path_.string(), problem));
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

  std::filesystem::path path_;
  std::string text_;
  uint64_t size_ = 0;
};

}  // namespace

at::Tensor read_npy(const std::filesystem::path& path) {
  const detail::File file(path, detail::File::Mode::kRead);
  const NpyHeader header(file, path);

  // Fortran order is C order with the dimensions reversed.
  auto shape = header.shape();
  std::vector<int64_t> dimensions(shape.size());
  std::iota(dimensions.begin(), dimensions.end(), 0);
  if (header.is_fortran()) {
    std::ranges::reverse(shape);
    std::ranges::reverse(dimensions);
  }

  const uint64_t data_size = file.size() - header.size();
  detail::check_array_fits(path, shape, header.type(), data_size);
  auto array = at::empty(shape, header.type());
  if (array.nbytes() != data_size) {
    header.fail(fmt::format("it has {} bytes of data, expected {}", data_size,
                            array.nbytes()));
  }
  file.read_at(header.size(), array.data_ptr(), array.nbytes());

  if (header.is_big_endian()) {
    detail::swap_byte_order(array);
  }
  if (array.scalar_type() == at::kBool) {
    array = array.view(at::kByte).ne(0);
  }
  return array.permute(dimensions).contiguous();
}

}  // namespace levin
