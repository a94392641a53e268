#include <cstdint>
#include <cstring>

#include <dlfcn.h>
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <levin/loader/private_pages.h>

namespace levin::detail {
namespace {

uintptr_t page_start(uintptr_t address) {
  return address - (address % static_cast<uintptr_t>(::getpagesize()));
}

void* pointer_to(uintptr_t address) {
  return reinterpret_cast<void*>(address);  // NOLINT(performance-no-int-to-ptr)
}

/// It also reads the gaps between variables, which ASan's memcpy would report.
__attribute__((no_sanitize("address"))) void copy_pages(void* to,
                                                        const void* from,
                                                        size_t bytes) {
  const auto* source = static_cast<const volatile uint64_t*>(from);
  for (size_t i = 0; i < bytes / sizeof(uint64_t); ++i) {
    static_cast<uint64_t*>(to)[i] = source[i];
  }
}

void replace_pages(uintptr_t begin, uintptr_t end, int protection) {
  const size_t bytes = end - begin;
  void* copy = ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (copy == MAP_FAILED) {
    return;
  }
  copy_pages(copy, pointer_to(begin), bytes);
  if (::mprotect(copy, bytes, protection) != 0 ||
      ::mremap(copy, bytes, bytes, MREMAP_MAYMOVE | MREMAP_FIXED,
               pointer_to(begin)) == MAP_FAILED) {
    ::munmap(copy, bytes);
  }
}

int detach_if_wanted(dl_phdr_info* object, size_t /*size*/, void* wanted) {
  const auto* library = static_cast<const link_map*>(wanted);
  if (object->dlpi_addr != library->l_addr ||
      std::strcmp(object->dlpi_name, library->l_name) != 0) {
    return 0;
  }

  // The header of the part that turns read-only comes after that of its
  // segment.
  for (size_t i = 0; i < object->dlpi_phnum; ++i) {
    const auto segment = object->dlpi_phdr[i];
    const uintptr_t begin = object->dlpi_addr + segment.p_vaddr;
    if (segment.p_type == PT_LOAD && (segment.p_flags & PF_R) != 0) {
      replace_pages(page_start(begin),
                    page_start(begin + segment.p_filesz + ::getpagesize() - 1),
                    PROT_READ |
                        ((segment.p_flags & PF_W) != 0 ? PROT_WRITE : 0) |
                        ((segment.p_flags & PF_X) != 0 ? PROT_EXEC : 0));
    } else if (segment.p_type == PT_GNU_RELRO) {
      ::mprotect(pointer_to(page_start(begin)),
                 page_start(begin + segment.p_memsz) - page_start(begin),
                 PROT_READ);
    }
  }
  return 1;
}

}  // namespace

void detach_from_file(void* library) {
  link_map* entry = nullptr;
  if (::dlinfo(library, RTLD_DI_LINKMAP, static_cast<void*>(&entry)) == 0) {
    ::dl_iterate_phdr(detach_if_wanted, entry);
  }
}

}  // namespace levin::detail
