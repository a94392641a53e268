#include <ATen/ops/arange.h>
#include <ATen/ops/stack.h>
#include <fmt/format.h>

#include <levin/core/error.h>
#include <levin/core/tensors.h>
#include <levin/data/pad_collate.h>

namespace levin {
namespace {

int64_t sequence_length(const Batch& sample, const PadOptions& options) {
  const std::string& first = options.fields.begin()->first;
  for (const auto& [name, filler] : options.fields) {
    if (sample[name].dim() == 0) {
      throw Error(fmt::format(
          "pad_collate: the field \"{}\" is a scalar, expected a sequence",
          name));
    }
    if (sample[name].size(0) != sample[first].size(0)) {
      throw Error(fmt::format(
          "pad_collate: a sample's field \"{}\" is {}, expected the length of "
          "its \"{}\", which is {}",
          name, detail::describe(sample[name]), first,
          detail::describe(sample[first])));
    }
  }
  return sample[first].size(0);
}

at::Tensor padded_to(const at::Tensor& sequence, int64_t length,
                     double filler) {
  at::DimVector sizes(sequence.sizes());
  sizes[0] = length;
  at::Tensor row = sequence.new_full(sizes, filler);
  row.slice(0, 0, sequence.size(0)).copy_(sequence);
  return row;
}

Batch collate_padded(const std::vector<Batch>& samples,
                     const PadOptions& options) {
  std::vector<double> lengths;
  lengths.reserve(samples.size());
  for (const Batch& sample : samples) {
    lengths.push_back(static_cast<double>(sequence_length(sample, options)));
  }
  const auto longest = static_cast<int64_t>(std::ranges::max(lengths));
  const int64_t length =
      (longest + options.multiple - 1) / options.multiple * options.multiple;

  Batch batch;
  for (const auto& [name, first] : samples.front().fields()) {
    const auto filler = options.fields.find(name);
    std::vector<at::Tensor> rows;
    for (const Batch& sample : samples) {
      rows.push_back(filler == options.fields.end()
                         ? sample[name]
                         : padded_to(sample[name], length, filler->second));
      if (rows.back().sizes() != rows.front().sizes()) {
        throw Error(fmt::format(
            "pad_collate: the field \"{}\" is {} in one sample and {} in "
            "another. Only the first dimension of the listed fields may differ",
            name, detail::describe(first), detail::describe(sample[name])));
      }
    }
    batch.set(name, at::stack(rows));
  }

  if (batch.contains(options.mask)) {
    throw Error(fmt::format(
        "pad_collate: the samples have a field \"{}\" already. Give the mask "
        "another name",
        options.mask));
  }
  batch.set(options.mask,
            at::arange(length, at::kDouble)
                .lt(detail::tensor_of_numbers(lengths).unsqueeze(1)));
  return batch;
}

}  // namespace

std::function<Batch(const std::vector<Batch>&)> pad_collate(
    const PadOptions& options) {
  if (options.fields.empty() || options.multiple < 1) {
    throw Error(fmt::format(
        "pad_collate: expected at least one field and a multiple of at least "
        "1, found {} and {}",
        options.fields.size(), options.multiple));
  }
  return [options](const std::vector<Batch>& samples) {
    return samples.empty() ? Batch() : collate_padded(samples, options);
  };
}

}  // namespace levin
