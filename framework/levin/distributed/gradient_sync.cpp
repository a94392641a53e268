
#include <levin/distributed/gradient_exchange.h>
#include <levin/distributed/gradient_sync.h>
#include <levin/support/gradient_values.h>

namespace levin::detail {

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

}  // namespace levin::detail
