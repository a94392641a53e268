#include <ATen/ops/cat.h>
#include <c10/core/GradMode.h>

#include <levin/core/tensors.h>
#include <levin/distributed/gradient_exchange.h>
#include <levin/distributed/gradient_sync.h>
#include <levin/optim/gradients.h>

namespace levin::detail {
namespace {

/// The tensors have one type and one device.
void broadcast_as_one(const Group& group,
                      const std::vector<at::Tensor>& tensors) {
  if (tensors.size() == 1) {
    group.broadcast(tensors.front());
    return;
  }
  std::vector<at::Tensor> pieces;
  pieces.reserve(tensors.size());
  for (const auto& tensor : tensors) {
    pieces.push_back(tensor.flatten());
  }
  const auto flat = at::cat(pieces);
  group.broadcast(flat);

  int64_t offset = 0;
  for (const auto& tensor : tensors) {
    if (group.rank() != 0) {
      tensor.copy_(flat.narrow(0, offset, tensor.numel()).view_as(tensor));
    }
    offset += tensor.numel();
  }
}

}  // namespace

int64_t read_bucket_bytes(const Options& trainer) {
  constexpr double kMebibyte = 1 << 20;
  return static_cast<int64_t>(
      kMebibyte * trainer.get("bucket_cap_mb", kDefaultBucketBytes / kMebibyte,
                              Range::between(0, 1e6)));
}

GradientSync::GradientSync(const Group& group, const NamedTensors& parameters,
                           int64_t bucket_bytes)
    : parameters_(parameters) {
  if (group.size() > 1) {
    exchange_ =
        std::make_unique<GradientExchange>(group, parameters_, bucket_bytes);
  }
}

GradientSync::~GradientSync() = default;

void GradientSync::before_last_backward(double factor) {
  if (exchange_) {
    exchange_->listen(factor);
  }
}

void GradientSync::after_backward() {
  if (exchange_) {
    exchange_->stop_listening();
  }
}

double GradientSync::finish(const GradientShare& share) {
  if (exchange_) {
    return exchange_->finish(share);
  }
  scale_gradients(parameters_,
                  share.weight > 0 ? share.factor / share.weight : 1);
  return share.weight;
}

void broadcast_all(const Group& group, const NamedTensors& tensors) {
  if (group.size() == 1) {
    return;
  }
  const c10::NoGradGuard no_grad;

  struct Pile {
    std::vector<at::Tensor> tensors;
    size_t bytes = 0;
  };
  std::vector<Pile> piles;
  for (const auto& tensor : without_repeats(tensors).values()) {
    const auto open = std::ranges::find_if(piles, [&](const Pile& pile) {
      return pile.tensors.front().options().type_equal(tensor.options()) &&
             pile.tensors.front().device() == tensor.device() &&
             pile.bytes + tensor.nbytes() <= kDefaultBucketBytes;
    });
    Pile& pile = open == piles.end() ? piles.emplace_back() : *open;
    pile.tensors.push_back(tensor);
    pile.bytes += tensor.nbytes();
  }
  for (const Pile& pile : piles) {
    broadcast_as_one(group, pile.tensors);
  }
}

}  // namespace levin::detail
