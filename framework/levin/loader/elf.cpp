#include <algorithm>
#include <cstring>
#include <vector>

#include <elf.h>
#include <fmt/format.h>

#include <levin/core/error.h>
#include <levin/loader/elf.h>
#include <levin/support/file.h>

// The linker puts this library's own ELF header here.
extern "C" __attribute__((visibility("hidden")))
const Elf64_Ehdr own_elf_header asm("__ehdr_start");

namespace levin::detail {
namespace {

std::string machine_name(const Elf64_Ehdr& header) {
  const int bits = header.e_ident[EI_CLASS] == ELFCLASS64 ? 64 : 32;
  if (header.e_ident[EI_DATA] != ELFDATA2LSB) {
    return fmt::format("a big-endian {}-bit machine", bits);
  }
  switch (header.e_machine) {
    case EM_386:
    case EM_X86_64:
      return bits == 64 ? "x86-64" : "32-bit x86";
    case EM_ARM:
    case EM_AARCH64:
      return bits == 64 ? "AArch64" : "32-bit Arm";
    default:
      return fmt::format("the {}-bit ELF machine {}", bits, header.e_machine);
  }
}

class ElfFile {
 public:
  explicit ElfFile(const fs::path& path)
      : path_(path), file_(path, File::Mode::kRead), size_(file_.size()) {
    check_header();
    check_segments();
  }

  std::string section(std::string_view name) const {
    const auto sections = table<Elf64_Shdr>(header_.e_shoff, header_.e_shnum);
    if (header_.e_shstrndx >= sections.size()) {
      fail(
          "has no section headers, so what it offers cannot be read. Use "
          "plain `strip`, which keeps them");
    }
    const std::string names = contents(sections[header_.e_shstrndx]);
    for (const auto& section : sections) {
      if (section.sh_name < names.size() && name == &names[section.sh_name]) {
        return contents(section);
      }
    }
    return {};
  }

 private:
  [[noreturn]] void fail(std::string_view problem) const {
    throw Error(fmt::format("{}: {}", path_.string(), problem));
  }

  void check_inside(uint64_t offset, uint64_t length) const {
    if (offset > size_ || length > size_ - offset) {
      fail(
          fmt::format("is truncated: it has {} bytes, but a part of {} bytes "
                      "should start at byte {}",
                      size_, length, offset));
    }
  }

  template <typename Entry>
  std::vector<Entry> table(uint64_t offset, uint64_t count) const {
    check_inside(offset, count * sizeof(Entry));
    std::vector<Entry> entries(count);
    file_.read_at(offset, entries.data(), count * sizeof(Entry));
    return entries;
  }

  std::string contents(const Elf64_Shdr& section) const {
    const auto bytes = table<char>(
        section.sh_offset, section.sh_type == SHT_NOBITS ? 0 : section.sh_size);
    return {bytes.begin(), bytes.end()};
  }

  void check_header() {
    file_.read_at(0, &header_, std::min<uint64_t>(size_, sizeof(header_)));
    if (std::memcmp(header_.e_ident, ELFMAG, SELFMAG) != 0) {
      fail("is not an ELF file, so it is not a shared library");
    }
    check_inside(0, sizeof(header_));
    if (machine_name(header_) != machine_name(own_elf_header)) {
      fail(fmt::format("was built for {}, but this program runs on {}",
                       machine_name(header_), machine_name(own_elf_header)));
    }
    if (header_.e_type != ET_DYN || header_.e_phentsize != sizeof(Elf64_Phdr) ||
        (header_.e_shnum > 0 && header_.e_shentsize != sizeof(Elf64_Shdr))) {
      fail("is an ELF file, but not a shared library");
    }
  }

  void check_segments() const {
    bool is_dynamic = false;
    for (const auto& segment :
         table<Elf64_Phdr>(header_.e_phoff, header_.e_phnum)) {
      if (segment.p_filesz > 0) {
        check_inside(segment.p_offset, segment.p_filesz);
        is_dynamic = is_dynamic || segment.p_type == PT_DYNAMIC;
      }
    }
    if (!is_dynamic) {
      fail("holds no code to load. It may be a file of debugging symbols");
    }
  }

  fs::path path_;
  File file_;
  uint64_t size_;
  Elf64_Ehdr header_{};
};

}  // namespace

std::string read_library_section(const fs::path& path,
                                 std::string_view section) {
  // Opening a pipe would wait for a writer.
  std::error_code error;
  if (!fs::is_regular_file(path, error)) {
    throw Error(
        fmt::format("{}: cannot read: {}", path.string(),
                    error ? error.message() : "it is not a regular file"));
  }
  return ElfFile(path).section(section);
}

}  // namespace levin::detail
