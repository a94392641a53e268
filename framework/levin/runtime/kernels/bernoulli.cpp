// Dropout's masks. LibTorch draws them one at a time on one thread. This draws
// the very same ones with vectors, and leaves the generator in the same state.
#include <mutex>

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/ops/bernoulli_ops.h>
#include <ATen/ops/empty.h>
#include <torch/library.h>

#include <levin/runtime/kernels/bernoulli.h>
#include <levin/runtime/kernels/kernels.h>
#include <levin/runtime/loops/bernoulli_draws.h>
#include <levin/support/random.h>

namespace levin::detail {
namespace {

using at::Tensor;
using c10::DispatchKeySet;

// For fewer draws, copying the generator's state out and back costs too much.
constexpr int64_t kFewestDraws = 256;

Tensor& tuned_bernoulli(DispatchKeySet keys, Tensor& self, double probability,
                        std::optional<at::Generator> generator) {
  if (!generator && OwnGenerators::current() && !self.is_meta()) {
    generator = global_generator(self.device());
  }

  if (tuning_for(keys) != nullptr && self.scalar_type() == at::kFloat &&
      self.numel() >= kFewestDraws && self.is_non_overlapping_and_dense() &&
      probability >= 0 && probability <= 1) {
    static const bool matches_stock = bernoulli_matches_stock();
    if (matches_stock) {
      fill_bernoulli(self, probability, generator);
      return self;
    }
  }
  return at::_ops::bernoulli__float::redispatch(stock(keys), self, probability,
                                                std::move(generator));
}

}  // namespace

void fill_bernoulli(const Tensor& mask, double probability,
                    const std::optional<at::Generator>& generator) {
  auto* source = at::get_generator_or_default<at::CPUGeneratorImpl>(
      generator, at::detail::getDefaultCPUGenerator());
  const std::scoped_lock lock(source->mutex_);

  // LibTorch's `left_` is one more than the number of unused words.
  at::mt19937 engine = source->engine();
  auto data = engine.data();
  Mt19937 twister{.state = data.state_, .used = kMt19937Words + 1 - data.left_};
  draw_bernoulli(twister, probability,
                 {mask.data_ptr<float>(), static_cast<size_t>(mask.numel())});

  data.next_ = static_cast<uint32_t>(twister.used);
  data.left_ = static_cast<int>(kMt19937Words + 1 - twister.used);
  engine.set_data(data);
  source->set_engine(engine);
}

bool bernoulli_matches_stock() {
  const auto own_generator = at::detail::createCPUGenerator();
  const auto stock_generator = at::detail::createCPUGenerator();
  const Tensor own = at::empty({kFewestDraws}, at::kFloat);
  Tensor theirs = at::empty({kFewestDraws}, at::kFloat);

  fill_bernoulli(own, 0.5, own_generator);
  at::_ops::bernoulli__float::redispatch(DispatchKeySet(c10::DispatchKey::CPU),
                                         theirs, 0.5, stock_generator);
  return own.equal(theirs) &&
         own_generator.get_state().equal(stock_generator.get_state());
}

void register_bernoulli(torch::Library& above_cpu) {
  above_cpu.impl("bernoulli_.float", TORCH_FN(tuned_bernoulli));
}

}  // namespace levin::detail
