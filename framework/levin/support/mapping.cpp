#include <cerrno>
#include <span>

#include <ATen/ops/empty.h>
#include <ATen/ops/from_blob.h>
#include <sys/mman.h>
#include <unistd.h>

#include <levin/support/mapping.h>

namespace levin::detail {
namespace {

using Pages = std::span<char>;

void unmap_pages(void* context) {
  const std::unique_ptr<Pages> pages(static_cast<Pages*>(context));
  ::munmap(pages->data(), pages->size());
}

}  // namespace

at::Tensor map_tensor(const File& file, uint64_t offset, at::IntArrayRef shape,
                      at::ScalarType type) {
  const size_t bytes = c10::multiply_integers(shape) * c10::elementSize(type);
  if (bytes == 0) {
    return at::empty(shape, type);
  }

  const size_t before = offset % ::sysconf(_SC_PAGESIZE);
  const auto map = [&](int access) {
    // at::from_file lacks MAP_NORESERVE, without which Linux refuses a file
    // that is larger than the memory.
    return ::mmap(nullptr, before + bytes, access, MAP_PRIVATE | MAP_NORESERVE,
                  file.descriptor(), static_cast<off_t>(offset - before));
  };
  void* start = map(PROT_READ | PROT_WRITE);
  if (start == MAP_FAILED && errno == ENOMEM) {
    // `ulimit -d` and strict overcommit count every page that could be written.
    start = map(PROT_READ);
  }
  if (start == MAP_FAILED) {
    file.fail_to_read();
  }

  auto* pages = new Pages(static_cast<char*>(start), before + bytes);
  return at::for_blob(pages->data() + before, shape)
      .context(pages, unmap_pages)
      .options(type)
      .make_tensor();
}

bool is_mapped(const at::Tensor& tensor) {
  return tensor.has_storage() &&
         tensor.storage().data_ptr().get_deleter() == unmap_pages;
}

}  // namespace levin::detail
