#include <levin/train/run_view.h>
#include <levin/train/trainable.h>

namespace levin {

Trainable::~Trainable() = default;

Step Trainable::training_step(const Batch& /*batch*/) {
  throw Error("the module does not override training_step");
}

Step Trainable::validation_step(const Batch& /*batch*/) {
  throw Error("the module does not override validation_step");
}

Step Trainable::test_step(const Batch& batch) {
  return validation_step(batch);
}

Step Trainable::predict_step(const Batch& batch) {
  return validation_step(batch);
}

std::vector<Optimizer> Trainable::configure_optimizers() {
  return view().optimizers_from_config();
}

void Trainable::log(std::string_view name, const at::Tensor& value,
                    const LogOptions& options) {
  if (run_ != nullptr) {
    run_->log(name, value, options);
  }
}

void Trainable::log(std::string_view name, double value,
                    const LogOptions& options) {
  if (run_ != nullptr) {
    run_->log(name, value, options);
  }
}

detail::RunView& Trainable::view() const {
  if (run_ == nullptr) {
    throw Error(
        "this needs a run, but no Trainer or Stepper is calling the module");
  }
  return *run_;
}

Run& Trainable::run() const {
  return view();
}

std::span<Optimizer> Trainable::optimizers() const {
  return view().optimizers();
}

void Trainable::manual_backward(const at::Tensor& loss, bool retain_graph) {
  view().manual_backward(loss, retain_graph);
}

void Trainable::offer_function(std::string name, Function function) {
  functions_[std::move(name)] = std::move(function);
}

void Trainable::offer_network(std::string name, std::function<Network()> wrap) {
  networks_[std::move(name)] = std::move(wrap);
}

}  // namespace levin
