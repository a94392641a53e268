
#include <levin/distributed/gradient_exchange.h>
#include <levin/distributed/gradient_sync.h>
#include <levin/support/gradient_values.h>

namespace levin::detail {

GradientSync::GradientSync(const Group& group, const NamedTensors& parameters,
                           SyncOptions options)
    : group_(group), parameters_(parameters), options_(std::move(options)) {
  GradientSync::follow_resize();
}

void GradientSync::follow_resize() {
  if (group_.size() > 1) {
    exchange_ =
        std::make_unique<GradientExchange>(group_, parameters_, options_);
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

const ScatteredGradients* GradientSync::scattered() const {
  return exchange_ ? exchange_->scattered() : nullptr;
}

void GradientSync::finish(const GradientShare& share) {
  if (exchange_) {
    exchange_->finish(share);
  } else if (share.weight > 0) {
    scale_gradients(parameters_, share.factor / share.weight);
  }
}

}  // namespace levin::detail
