#include <algorithm>

#include <fmt/format.h>

#include <levin/core/error.h>
#include <levin/io/raw_array.h>
#include <levin/io/zip.h>
#include <levin/support/text.h>

namespace levin::detail {
namespace {

/// The numbers in this class are the offsets and widths of the fields in zip's
/// records.
class ZipDirectory {
 public:
  ZipDirectory(const File& file, std::string name)
      : file_(file), name_(std::move(name)), size_(file.size()) {}

  std::vector<ZipMember> members() const {
    auto [position, count] = find_directory();
    std::vector<ZipMember> members;
    uint64_t packed_total = 0;
    for (; count > 0; --count) {
      members.push_back(read_entry(position));
      packed_total += members.back().packed_size;
      if (packed_total > size_) {
        fail("its members promise more bytes than the file holds");
      }
    }

    // A count that is too low would drop members in silence.
    if (bytes(position, 4) == kEntryMark) {
      fail("its directory has more entries than it announces");
    }
    return members;
  }

 private:
  static constexpr std::string_view kEntryMark = "PK\x01\x02";

  /// Returns where the directory starts, and how many entries it has.
  std::pair<uint64_t, uint64_t> find_directory() const {
    // The last record has 22 bytes, and a comment may follow it.
    const uint64_t tail = size_ - std::min<uint64_t>(size_, 22 + 0xffff);
    const size_t found = bytes(tail, size_ - tail).rfind("PK\x05\x06");
    if (found == std::string::npos) {
      fail("it does not end with a directory, so it may be truncated");
    }
    const uint64_t end = tail + found;

    if (end >= 20 && bytes(end - 20, 4) == "PK\x06\x07") {
      const uint64_t start = field(bytes(end - 20, 20), 8, 8);
      const std::string zip64 = record(start, 56, "PK\x06\x06");
      return {field(zip64, 48, 8), field(zip64, 32, 8)};
    }
    const std::string last = bytes(end, 22);
    return {field(last, 16, 4), field(last, 10, 2)};
  }

  /// Reads the entry at `position`, and moves that to the next one.
  ZipMember read_entry(uint64_t& position) const {
    const std::string entry = record(position, 46, kEntryMark);
    const uint64_t method = field(entry, 10, 2);
    ZipMember member{.name = bytes(position + 46, field(entry, 28, 2)),
                     .is_deflated = method == Z_DEFLATED,
                     .crc = static_cast<uint32_t>(field(entry, 16, 4)),
                     .size = field(entry, 24, 4),
                     .packed_size = field(entry, 20, 4),
                     .offset = field(entry, 42, 4)};
    position += 46 + member.name.size();
    read_zip64_fields(bytes(position, field(entry, 30, 2)), member);
    position += field(entry, 30, 2) + field(entry, 32, 2);

    const bool is_encrypted = (field(entry, 8, 2) & 1) != 0;
    if (is_encrypted || (method != 0 && !member.is_deflated)) {
      fail(fmt::format(
          "\"{}\" is encrypted or packed by another method than deflate",
          abridged(member.name)));
    }

    const uint64_t growth = member.is_deflated ? kBestCompression : 1;
    if (member.packed_size > size_ ||
        member.size > member.packed_size * growth) {
      fail(fmt::format("\"{}\" promises more bytes than the file holds",
                       abridged(member.name)));
    }

    // The data follows a second header, which repeats the name.
    const std::string local = record(member.offset, 30, "PK\x03\x04");
    if (bytes(member.offset + 30, field(local, 26, 2)) != member.name) {
      fail(fmt::format("\"{}\" has two names", abridged(member.name)));
    }
    member.offset += 30 + member.name.size() + field(local, 28, 2);
    return member;
  }

  /// A number that does not fit in 32 bits is written as all ones, and its
  /// value is in the extra block with the ID 1.
  void read_zip64_fields(std::string_view extra, ZipMember& member) const {
    size_t at = 0;
    while (at + 4 <= extra.size() && field(extra, at, 2) != 1) {
      at += 4 + field(extra, at + 2, 2);
    }
    at += 4;
    for (uint64_t* value :
         {&member.size, &member.packed_size, &member.offset}) {
      if (*value == 0xffffffff) {
        *value = field(extra, at, 8);
        at += 8;
      }
    }
  }

  std::string bytes(uint64_t offset, uint64_t count) const {
    if (offset > size_ || count > size_ - offset) {
      fail("it is truncated or damaged");
    }
    std::string text(count, '\0');
    file_.read_at(offset, text.data(), count);
    return text;
  }

  std::string record(uint64_t offset, uint64_t count,
                     std::string_view mark) const {
    std::string text = bytes(offset, count);
    if (!text.starts_with(mark)) {
      fail(fmt::format("its record at byte {} is damaged", offset));
    }
    return text;
  }

  uint64_t field(std::string_view text, size_t offset, size_t width) const {
    if (offset + width > text.size()) {
      fail("its directory is damaged");
    }
    uint64_t value = 0;
    text.copy(reinterpret_cast<char*>(&value), width, offset);
    return value;
  }

  [[noreturn]] void fail(std::string_view problem) const {
    throw Error(
        fmt::format("{}: cannot be read as a zip file: {}", name_, problem));
  }

  const File& file_;
  std::string name_;
  uint64_t size_;
};

}  // namespace

std::vector<ZipMember> list_zip_members(const File& file,
                                        const std::string& name) {
  return ZipDirectory(file, name).members();
}

ZipMemberReader::ZipMemberReader(const File& file, ZipMember member,
                                 std::string name)
    : file_(file), member_(std::move(member)), name_(std::move(name)) {
  // A negative window size tells zlib that the data has no header.
  if (inflateInit2(&stream_, -MAX_WBITS) != Z_OK) {
    throw std::bad_alloc();
  }
}

ZipMemberReader::~ZipMemberReader() {
  ::inflateEnd(&stream_);
}

void ZipMemberReader::read(void* into, size_t count) {
  if (count > member_.size - bytes_read_) {
    fail("it ends too early");
  }
  if (count == 0) {
    return;
  }

  auto* bytes = static_cast<Bytef*>(into);
  if (member_.is_deflated) {
    inflate(bytes, count);
  } else {
    read_packed(bytes, count);
  }

  crc_ = ::crc32_z(crc_, bytes, count);
  bytes_read_ += count;
  if (bytes_read_ == member_.size && crc_ != member_.crc) {
    fail(fmt::format("its checksum is {:08x}, expected {:08x}", crc_,
                     member_.crc));
  }
}

void ZipMemberReader::read_packed(void* into, size_t count) {
  file_.read_at(member_.offset + packed_bytes_read_, into, count);
  packed_bytes_read_ += count;
}

void ZipMemberReader::inflate(Bytef* into, size_t count) {
  constexpr uint64_t kChunk = 1U << 18;
  const Bytef* end = into + count;
  stream_.next_out = into;
  while (stream_.next_out != end) {
    if (stream_.avail_in == 0) {
      buffer_.resize(
          std::min(kChunk, member_.packed_size - packed_bytes_read_));
      read_packed(buffer_.data(), buffer_.size());
      stream_.next_in = buffer_.data();
      stream_.avail_in = buffer_.size();
    }

    stream_.avail_out = std::min<uint64_t>(kChunk, end - stream_.next_out);
    const int status = ::inflate(&stream_, Z_NO_FLUSH);
    if (status != Z_OK && (status != Z_STREAM_END || stream_.next_out != end)) {
      fail("it cannot be unpacked");
    }
  }
}

void ZipMemberReader::fail(std::string_view problem) const {
  throw Error(fmt::format("{}: is damaged: {}", name_, problem));
}

}  // namespace levin::detail
