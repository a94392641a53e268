#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include <levin/compile/host_calls.h>
#include <levin/core/error.h>
#include <levin/core/tensors.h>
#include <levin/objective/real_rows.h>
#include <levin/runtime/precision.h>
#include <levin/runtime/upload.h>
#include <levin/support/autograd.h>

namespace levin::detail {
namespace {

bool lines_up(const at::Tensor& tensor, const at::Tensor& mask) {
  return tensor.dim() >= mask.dim() &&
         tensor.sizes().slice(0, mask.dim()) == mask.sizes();
}

bool is_16_bit(const at::Tensor& tensor) {
  return tensor.scalar_type() == at::kHalf ||
         tensor.scalar_type() == at::kBFloat16;
}

at::Tensor kept_positions(const at::Tensor& mask) {
  return mask_on_host(mask).flatten().nonzero().squeeze(1);
}

int64_t last_kept_row(const Batch& /*batch*/, const at::Tensor& mask) {
  const at::Tensor positions = kept_positions(mask);
  return positions.numel() == 0
             ? -1
             : positions[-1].item<int64_t>() / (mask.numel() / mask.size(0));
}

Selection selection_by_mask(const Batch& batch, const Step& step) {
  const at::Tensor& mask = step.mask;
  if (!mask.defined()) {
    return {};
  }
  if (mask.scalar_type() != at::kBool || mask.dim() == 0 ||
      (step.output.defined() && !lines_up(step.output, mask))) {
    throw Error(fmt::format(
        "Step::mask is {}, expected booleans in the leading shape of "
        "Step::output, which is {}",
        describe(mask), describe(step.output)));
  }
  if (!is_recording()) {
    return {.indices = upload(kept_positions(mask), mask.device()),
            .masked_dimensions = mask.dim()};
  }

  const int64_t count = depending_on_values(
      "the number of rows that Step::mask keeps", batch, mask,
      [](const Batch& /*batch*/, const at::Tensor& flags) {
        return mask_on_host(flags).sum().item<int64_t>();
      });
  return {.indices = mask.flatten().nonzero_static(count).squeeze(1),
          .masked_dimensions = mask.dim()};
}

/// Null unless the tensor is a field of the batch, and has an extent there.
const Extent* extent_of(const at::Tensor& tensor, const Batch& batch) {
  for (const auto& [name, field] : batch.fields()) {
    if (field.is_same(tensor)) {
      return batch.extent(name);
    }
  }
  return nullptr;
}

/// Tells which of a batch's fields Step::mask is about.
class MaskReach {
 public:
  MaskReach(const Batch& batch, const at::Tensor& mask)
      : batch_(batch), mask_(mask), own_extent_(extent_of(mask, batch)) {}

  bool covers(const at::Tensor& field, const Extent* extent) {
    if (!mask_.defined() || !lines_up(field, mask_)) {
      return false;
    }
    if (extent == nullptr) {
      return true;
    }
    // There may be as many edges as nodes, so shapes alone cannot tell. If the
    // mask's level is unknown, it is taken to cover a field unless it keeps
    // rows that are padding there.
    return extent->dimension == 0 &&
           (own_extent_ != nullptr ? own_extent_->level == extent->level
                                   : last_row() < extent->real);
  }

 private:
  int64_t last_row() {
    if (!last_row_) {
      last_row_ = depending_on_values("the last row that Step::mask keeps",
                                      batch_, mask_, last_kept_row);
    }
    return *last_row_;
  }

  const Batch& batch_;
  const at::Tensor& mask_;
  const Extent* own_extent_;
  std::optional<int64_t> last_row_;
};

/// Whether a mask has a row for each sample, counting those that are padding.
bool is_about_samples(const Batch& batch, const at::Tensor& mask) {
  if (const Extent* own = extent_of(mask, batch)) {
    return own->real == batch.size();
  }
  return mask.size(0) == batch.size() ||
         std::ranges::any_of(batch.fields(), [&](const Batch::Field& field) {
           const Extent* extent = batch.extent(field.first);
           return extent != nullptr && extent->real == batch.size() &&
                  extent->dimension == 0 &&
                  field.second.size(0) == mask.size(0);
         });
}

/// The number of samples that the mask keeps. A mask over nodes does not tell
/// the number of graphs, so then all count, unless it keeps nothing.
int64_t real_samples(const Batch& batch, const at::Tensor& mask) {
  if (mask.numel() == 0 || !is_about_samples(batch, mask)) {
    return mask_on_host(mask).any().item<bool>() ? batch.size() : 0;
  }
  return mask_on_host(mask)
      .reshape({mask.size(0), -1})
      .any(1)
      .sum()
      .item<int64_t>();
}

Batch with_extras(Batch batch, const Batch& extras) {
  for (const auto& [name, tensor] : extras.fields()) {
    if (batch.contains(name)) {
      throw Error(fmt::format(
          "Step::extras has \"{}\", which is a field of the batch too. Give it "
          "another name",
          name));
    }
    batch.set(name, tensor);
  }
  return batch;
}

}  // namespace

at::Tensor Selection::applied_to(const at::Tensor& tensor) const {
  at::Tensor kept = tensor;
  if (indices.defined()) {
    kept = tensor.flatten(0, masked_dimensions - 1).index_select(0, indices);
  } else if (extent) {
    kept = tensor.narrow(extent->dimension, 0, extent->real);
  }
  return is_16_bit(kept) ? kept.to(at::kFloat) : kept;
}

at::Tensor RealRows::gradient(const at::Tensor& value, const at::Tensor& input,
                              bool differentiable) const {
  const NoAutocastGuard no_autocast;
  for (const auto& selection : selections) {
    if (selection.rows.is_same(input)) {
      return selection.applied_to(
          gradient_of(value, selection.whole, differentiable));
    }
  }
  return gradient_of(value, input, differentiable);
}

RealRows real_rows(const Batch& batch, const Step& step) {
  RealRows real{.data = with_extras(batch, step.extras),
                .output = step.output,
                .selections = {}};
  const auto select = [&](const at::Tensor& whole, Selection selection) {
    selection.whole = whole;
    selection.rows = selection.applied_to(whole);
    return real.selections.emplace_back(std::move(selection)).rows;
  };

  const Selection by_mask = selection_by_mask(batch, step);
  if (step.output.defined() &&
      (step.mask.defined() || is_16_bit(step.output))) {
    real.output = select(step.output, by_mask);
  }

  MaskReach reach(batch, step.mask);
  for (const Batch* source : {&batch, &step.extras}) {
    for (const auto& [name, field] : source->fields()) {
      const Extent* extent = source->extent(name);
      if (reach.covers(field, extent)) {
        real.data.set(name, select(field, by_mask));
      } else if (extent != nullptr &&
                 extent->real < field.size(extent->dimension)) {
        real.data.set(name, select(field, {.extent = *extent}));
      } else if (source == &step.extras && is_16_bit(field)) {
        real.data.set(name, select(field, {}));
      }
    }
  }
  return real;
}

double checked_weight(const Step& step, const Batch& batch) {
  if (step.loss.defined() && step.loss.numel() != 1) {
    throw Error(
        fmt::format("Step::loss is {}, expected a scalar. Take its mean()",
                    describe(step.loss)));
  }
  const auto samples = [&] {
    return !step.mask.defined() || step.mask.dim() == 0
               ? batch.size()
               : depending_on_values(
                     "the number of samples that Step::mask keeps", batch,
                     step.mask, real_samples);
  };
  const double weight =
      step.weight ? *step.weight : static_cast<double>(samples());
  if (!std::isfinite(weight) || weight < 0) {
    throw Error(fmt::format(
        "Step::weight is {}, expected a finite number of at least 0", weight));
  }
  return weight;
}

}  // namespace levin::detail
