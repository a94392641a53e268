#include <levin/optim/resized_rows.h>
#include <levin/plugin/extensions.h>

namespace levin {

ResizeHook::~ResizeHook() = default;

at::Tensor rows_after_resize(const at::Tensor& old, const at::Tensor& from,
                             const at::Tensor& fresh) {
  return detail::resized_rows(old, from, fresh);
}

}  // namespace levin
