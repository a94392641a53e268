// torch::nn's modules cannot be swapped for others, as PyTorch's
// convert_sync_batchnorm does. So this takes the place of the operator.
#include <mutex>

#include <ATen/ops/batch_norm_native.h>
#include <ATen/ops/instance_norm_native.h>
#include <c10/util/ScopeExit.h>
#include <torch/csrc/autograd/custom_function.h>
#include <torch/library.h>

#include <levin/compile/host_calls.h>
#include <levin/core/error.h>
#include <levin/core/tensors.h>
#include <levin/distributed/one_row_batch_norms.h>
#include <levin/distributed/shared_batch.h>
#include <levin/distributed/sync_batch_norm.h>
#include <levin/runtime/batch_moments.h>
#include <levin/runtime/kernels/kernels.h>
#include <levin/runtime/repeated_results.h>

namespace levin::detail {

struct SyncBatchNorm::Data {
  Data(Data* enclosing, torch::nn::Module& module)
      : outer(enclosing), layers(module) {}

  Data* outer;
  OneRowBatchNorms layers;

  /// The sums over the ranks that a gradient can flow through.
  std::vector<at::Tensor> sums;
  bool has_forward_ended = false;
};

namespace {

using OptionalTensor = std::optional<at::Tensor>;
using SharedCall = SharedBatch::Call;

thread_local SyncBatchNorm::Data* current_sync = nullptr;

at::Tensor sum_with_other_ranks(const at::Tensor& own, bool is_gradient) {
  SharedBatch* batch = SharedBatch::current();
  if (batch == nullptr) {
    throw Error(
        "trainer.sync_batchnorm: a backward pass reaches a batch norm of a "
        "step that has ended");
  }
  const at::Tensor sum = own.clone(at::MemoryFormat::Contiguous);
  batch->sum(sum,
             is_gradient ? SharedCall::kGradients : SharedCall::kStatistics);

  // Gloo's thread may hold `sum` a moment longer. If that were the result, a
  // recording would take it for a tensor that the step keeps.
  return sum.clone();
}

/// It is an operator of the dispatcher, so that a compiled step can repeat it.
c10::TypedOperatorHandle<decltype(sum_with_other_ranks)> register_rank_sum() {
  // The library is never destroyed, since that would unregister the operator.
  static auto* const library = new torch::Library(
      torch::Library::FRAGMENT, "levin", std::nullopt, __FILE__, __LINE__);
  library->def("sum_over_ranks(Tensor own, bool is_gradient) -> Tensor",
               torch::dispatch(c10::DispatchKey::CompositeExplicitAutograd,
                               TORCH_FN(sum_with_other_ranks)));
  return c10::Dispatcher::singleton()
      .findSchemaOrThrow("levin::sum_over_ranks", "")
      .typed<decltype(sum_with_other_ranks)>();
}

/// Its derivative is another such sum.
struct RankSum : torch::autograd::Function<RankSum> {
  static at::Tensor forward(torch::autograd::AutogradContext* /*context*/,
                            const at::Tensor& own, bool is_gradient) {
    static const auto rank_sum = register_rank_sum();
    const at::AutoDispatchBelowADInplaceOrView below_autograd;
    return RepeatedResults::of([&] { return rank_sum.call(own, is_gradient); });
  }

  static torch::autograd::variable_list backward(
      torch::autograd::AutogradContext* /*context*/,
      const torch::autograd::variable_list& gradients) {
    const at::Tensor weight = GradientWeight::current(gradients[0]);
    return {apply(gradients[0] * weight, /*is_gradient=*/true) / weight, {}};
  }
};

void note_sum(const at::Tensor& table) {
  if (std::exchange(current_sync->has_forward_ended, false)) {
    current_sync->sums.clear();
  }
  if (table.requires_grad()) {
    current_sync->sums.push_back(table);
  }
}

void check_several_values(const at::Tensor& count) {
  if (value_of(count) == 1) {
    throw Error(
        "trainer.sync_batchnorm: all ranks together have 1 value for each "
        "channel, expected at least 2 for a variance. Set drop_last");
  }
}

void update_running(const at::Tensor& running, const at::Tensor& value,
                    const at::Tensor& momentum) {
  running.copy_(running + ((value - running) * momentum));
}

struct NormArguments {
  at::Tensor weight;
  at::Tensor bias;
  at::Tensor running_mean;
  at::Tensor running_var;
  double momentum;
  double eps;
};

at::Tensor normalize_over_ranks(const at::Tensor& input,
                                const NormArguments& norm) {
  const int64_t channels = input.size(1);
  for (const at::Tensor* tensor :
       {&norm.weight, &norm.bias, &norm.running_mean, &norm.running_var}) {
    TORCH_CHECK(!tensor->defined() || tensor->numel() == channels,
                "batch_norm: the input has ", channels,
                " channels, but the layer has ", tensor->numel());
  }
  std::vector<int64_t> others = {0};
  std::vector<int64_t> shape = {channels};
  for (int64_t dimension = 2; dimension < input.dim(); ++dimension) {
    others.push_back(dimension);
    shape.push_back(1);
  }

  const at::Tensor x =
      input.to(at::promote_types(input.scalar_type(), at::kFloat));
  const int64_t count = x.numel() / std::max<int64_t>(channels, 1);
  const at::Tensor mean = x.sum(others) / std::max<int64_t>(count, 1);
  const at::Tensor centred = x - mean.view(shape);
  const Moments all =
      over_whole_batch({.count = at::full({}, count, x.options()),
                        .mean = mean,
                        .squares = (centred * centred).sum(others)});
  if (x.is_cpu()) {
    on_host({"counting batch norm's values", Timing::kAfter},
            check_several_values, all.count.detach());
  }

  if (norm.running_mean.defined() && norm.running_var.defined()) {
    const at::NoGradGuard no_grad;
    const at::Tensor momentum = all.count.gt(1).to(x.dtype()) * norm.momentum;
    update_running(norm.running_mean, all.mean, momentum);
    update_running(norm.running_var, all.squares / (all.count - 1).clamp_min(1),
                   momentum);
  }

  at::Tensor scale =
      ((all.squares / all.count.clamp_min(1)) + norm.eps).rsqrt();
  scale = norm.weight.defined() ? scale * norm.weight : scale;
  at::Tensor shift = (mean - all.mean) * scale;
  shift = norm.bias.defined() ? shift + norm.bias : shift;
  return ((centred * scale.view(shape)) + shift.view(shape))
      .to(input.scalar_type());
}

at::Tensor synced_batch_norm(const at::Tensor& input,
                             const OptionalTensor& weight,
                             const OptionalTensor& bias,
                             const OptionalTensor& running_mean,
                             const OptionalTensor& running_var, bool training,
                             double momentum, double eps, bool cudnn_enabled) {
  const NormArguments norm{.weight = weight.value_or(at::Tensor()),
                           .bias = bias.value_or(at::Tensor()),
                           .running_mean = running_mean.value_or(at::Tensor()),
                           .running_var = running_var.value_or(at::Tensor()),
                           .momentum = momentum,
                           .eps = eps};
  if (current_sync != nullptr && (current_sync->layers.end_call() || training ||
                                  !norm.running_mean.defined())) {
    return normalize_over_ranks(input, norm);
  }
  return at::native::batch_norm(input, weight, bias, running_mean, running_var,
                                training, momentum, eps, cudnn_enabled);
}

/// LibTorch computes it as a batch norm, with a channel for each sample.
at::Tensor local_instance_norm(const at::Tensor& input,
                               const OptionalTensor& weight,
                               const OptionalTensor& bias,
                               const OptionalTensor& running_mean,
                               const OptionalTensor& running_var,
                               bool use_input_stats, double momentum,
                               double eps, bool cudnn_enabled) {
  const auto resume =
      c10::make_scope_exit([paused = std::exchange(current_sync, nullptr)] {
        current_sync = paused;
      });
  return at::native::instance_norm(input, weight, bias, running_mean,
                                   running_var, use_input_stats, momentum, eps,
                                   cudnn_enabled);
}

at::Tensor& watched_add(c10::DispatchKeySet keys, at::Tensor& self,
                        const at::Scalar& other, const at::Scalar& alpha) {
  if (current_sync != nullptr) {
    current_sync->layers.begin_call_if_counter(self);
  }
  return at::_ops::add__Scalar::redispatch(stock(keys), self, other, alpha);
}

/// LibTorch cannot safely take a kernel back while other threads run. So they
/// stay, and outside a SyncBatchNorm pass every call on.
void register_synced_norms() {
  using enum c10::DispatchKey;
  static std::once_flag once;
  std::call_once(once, [] {
    static std::vector<torch::Library*> libraries;
    // Inference mode passes over all of these but the last.
    for (const auto key : {AutogradCPU, AutogradCUDA, AutogradXPU, AutogradMPS,
                           AutogradPrivateUse1, BackendSelect}) {
      torch::Library& library = *libraries.emplace_back(new_library(key));
      library.impl("batch_norm", TORCH_FN(synced_batch_norm));
      library.impl("instance_norm", TORCH_FN(local_instance_norm));
    }
    libraries.back()->impl("add_.Scalar", TORCH_FN(watched_add));
  });
}

}  // namespace

bool is_batch_shared() {
  return current_sync != nullptr;
}

// Each rank fills its own row of a table. Joining means and squared distances
// keeps the precision that sums of squares would lose on offset inputs.
Moments over_whole_batch(const Moments& own) {
  const Group& group = SharedBatch::current()->group();
  const at::Tensor row = at::cat({own.count.view(1), own.mean, own.squares});
  const at::Tensor table = RankSum::apply(
      at::constant_pad_nd(row.unsqueeze(0), {0, 0, group.rank(),
                                             group.size() - group.rank() - 1}),
      /*is_gradient=*/false);

  if (!RepeatedResults::is_in_repeat()) {
    note_sum(table);
  }

  const int64_t channels = own.mean.numel();
  const at::Tensor counts = table.detach().narrow(1, 0, 1);
  const at::Tensor means = table.narrow(1, 1, channels);
  const at::Tensor count = counts.sum();
  const at::Tensor mean = (counts * means).sum(0) / count.clamp_min(1);
  const at::Tensor distances = means - mean;
  return {.count = count,
          .mean = mean,
          .squares = (table.narrow(1, 1 + channels, channels) +
                      (counts * distances * distances))
                         .sum(0)};
}

SyncBatchNorm::SyncBatchNorm(torch::nn::Module& module) {
  if (SharedBatch::current() != nullptr) {
    register_synced_norms();
    data_ = std::make_unique<Data>(current_sync, module);
    current_sync = data_.get();
  }
}

SyncBatchNorm::~SyncBatchNorm() {
  if (data_) {
    current_sync = data_->outer;
  }
}

at::Tensor loss_for_other_ranks() {
  at::Tensor loss;
  if (current_sync != nullptr) {
    for (const at::Tensor& table : current_sync->sums) {
      const at::Tensor zero = table.narrow(0, 0, 0).sum();
      loss = loss.defined() ? loss + zero : zero;
    }
  }
  return loss;
}

void end_shared_forward(bool may_be_alone) {
  if (current_sync == nullptr) {
    return;
  }
  current_sync->has_forward_ended = true;
  on_host({"the end of forward", Timing::kInPlace}, [may_be_alone] {
    const SharedBatch& batch = *SharedBatch::current();
    if (batch.has_summed() || !may_be_alone) {
      batch.meet(SharedCall::kEndOfForward);
    }
  });
}

void begin_plugins_own_step() {
  if (current_sync != nullptr) {
    on_host({"the start of a plugin's step", Timing::kInPlace},
            [] { SharedBatch::current()->meet(SharedCall::kPluginsOwnStep); });
  }
}

void end_shared_backward() {
  const SharedBatch* batch = SharedBatch::current();
  if (batch != nullptr && batch->has_summed()) {
    batch->meet(SharedCall::kEndOfBackward);
  }
}

}  // namespace levin::detail
