#include <algorithm>

#include <levin/data/batch_sampler.h>
#include <levin/data/samples.h>
#include <levin/data/tensor_loader.h>
#include <levin/support/mapping.h>

namespace levin {

TensorLoader::TensorLoader(Batch fields, LoaderOptions options)
    : fields_(std::move(fields)),
      options_(std::move(options)),
      samples_(detail::count_samples(fields_, "TensorLoader")),
      batch_count_(detail::count_batches(samples_, options_)) {
  // Gathering from strided rows is many times slower, so each field is made
  // contiguous once, here. A copy of a mapped file might not fit into memory.
  for (const auto& [name, tensor] : fields_.fields()) {
    if (!detail::is_mapped(tensor)) {
      fields_.set(name, tensor.contiguous());
    }
  }
}

NextBatch TensorLoader::open(const Pass& pass) const {
  detail::BatchSampler sampler(samples_, options_, pass);
  const auto& fields = fields_.fields();
  if (std::ranges::none_of(fields, &at::Tensor::is_cpu,
                           &Batch::Field::second)) {
    sampler.move_to(fields.front().second.device());
  }

  return [this, sampler,
          next = pass.first_batch]() mutable -> std::optional<Batch> {
    if (next >= sampler.batch_count()) {
      return std::nullopt;
    }
    return detail::gather_samples(fields_, sampler.indices(next++));
  };
}

std::string TensorLoader::describe_order() const {
  return detail::order_of(samples_, options_);
}

std::optional<int64_t> TensorLoader::size() const {
  return batch_count_;
}

std::optional<int64_t> TensorLoader::batch_size() const {
  return options_.batch_size;
}

}  // namespace levin
