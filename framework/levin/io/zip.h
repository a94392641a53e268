// Reads zip files, with stored or deflated members and the zip64 extensions.
// LibTorch's reader opens only the archives that PyTorch wrote.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include <zlib.h>

#include <levin/support/file.h>

namespace levin::detail {

struct ZipMember {
  std::string name;
  bool is_deflated = false;
  uint32_t crc = 0;
  uint64_t size = 0;
  uint64_t packed_size = 0;
  uint64_t offset = 0;  // where the packed bytes start in the file
};

/// Reads the archive's directory. It refuses a member whose size is more than
/// the file can hold. `name` is for messages.
std::vector<ZipMember> list_zip_members(const File& file,
                                        const std::string& name);

/// Unpacks one member from front to back.
class ZipMemberReader {
 public:
  ZipMemberReader(const File& file, ZipMember member, std::string name);
  ZipMemberReader(const ZipMemberReader&) = delete;
  ZipMemberReader& operator=(const ZipMemberReader&) = delete;
  ~ZipMemberReader();

  /// Reads exactly `count` further bytes. With the member's last byte, it also
  /// checks the checksum.
  void read(void* into, size_t count);

 private:
  void read_packed(void* into, size_t count);
  void inflate(Bytef* into, size_t count);
  [[noreturn]] void fail(std::string_view problem) const;

  const File& file_;
  ZipMember member_;
  std::string name_;
  uint64_t bytes_read_ = 0;
  uint64_t packed_bytes_read_ = 0;
  uLong crc_ = 0;
  z_stream stream_{};
  std::vector<Bytef> buffer_;
};

}  // namespace levin::detail
