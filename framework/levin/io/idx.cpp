#include <algorithm>
#include <array>
#include <memory>

#include <ATen/ops/empty.h>
#include <c10/util/accumulate.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <zlib.h>

#include <levin/core/error.h>
#include <levin/data/readers.h>
#include <levin/io/raw_array.h>
#include <levin/support/file.h>

namespace levin {
namespace {

/// Reads a gzipped or a plain file alike.
class GzipReader {
 public:
  explicit GzipReader(const std::filesystem::path& path)
      : path_(path),
        size_(detail::File(path, detail::File::Mode::kRead).size()),
        file_(::gzopen(path.c_str(), "rbe"), ::gzclose) {
    if (!file_) {
      fail("cannot be opened");
    }
  }

  uint64_t most_bytes() const {
    return ::gzdirect(file_.get()) != 0 ? size_
                                        : size_ * detail::kBestCompression;
  }

  /// Returns whether all `count` bytes were there.
  bool read(void* into, size_t count) {
    const size_t got = ::gzfread(into, 1, count, file_.get());
    int status = Z_OK;
    ::gzerror(file_.get(), &status);
    if (status != Z_OK) {
      fail("is truncated or damaged: it cannot be unpacked");
    }
    return got == count;
  }

  void expect(void* into, size_t count) {
    if (!read(into, count)) {
      fail("is truncated: it ends before the data that its header promises");
    }
  }

  /// A gzipped file's true size is not known in advance, so the tensor grows as
  /// data is decompressed. Typical data sets fit in the first allocation.
  at::Tensor elements(int64_t count, at::ScalarType type) {
    const auto first_try =
        static_cast<int64_t>(8 * size_ / c10::elementSize(type));
    auto array = at::empty({0}, type);
    while (array.numel() < count) {
      const size_t done = array.nbytes();
      array.resize_(
          {std::min(count, std::max(first_try, 2 * array.numel() + 1))});
      expect(static_cast<char*>(array.data_ptr()) + done,
             array.nbytes() - done);
    }
    return array;
  }

  [[noreturn]] void fail(std::string_view problem) const {
    throw Error(fmt::format("{}: {}", path_.string(), problem));
  }

 private:
  std::filesystem::path path_;
  uint64_t size_;
  std::unique_ptr<gzFile_s, int (*)(gzFile)> file_;
};

std::optional<at::ScalarType> idx_type(uint8_t code) {
  switch (code) {
    case 0x08:
      return at::kByte;
    case 0x09:
      return at::kChar;
    case 0x0B:
      return at::kShort;
    case 0x0C:
      return at::kInt;
    case 0x0D:
      return at::kFloat;
    case 0x0E:
      return at::kDouble;
    default:
      return std::nullopt;
  }
}

}  // namespace

at::Tensor read_idx(const std::filesystem::path& path) {
  GzipReader file(path);
  std::array<uint8_t, 4> word{};
  file.expect(word.data(), word.size());

  const auto type = idx_type(word[2]);
  if (word[0] != 0 || word[1] != 0 || !type) {
    file.fail(fmt::format(
        "is not an IDX file: it starts with the bytes {:02x}, expected 00 00 "
        "and a type from 08 to 0e",
        fmt::join(word, " ")));
  }

  std::vector<int64_t> shape(word[3]);
  for (int64_t& length : shape) {
    file.expect(word.data(), word.size());
    for (const uint8_t byte : word) {
      length = (length << 8) | byte;
    }
  }

  detail::check_array_fits(path, shape, *type, file.most_bytes());
  auto array = file.elements(c10::multiply_integers(shape), *type).view(shape);
  if (file.read(word.data(), 1)) {
    file.fail(fmt::format("holds more data than its shape [{}] needs",
                          fmt::join(shape, ", ")));
  }
  detail::swap_byte_order(array);
  return array;
}

}  // namespace levin
