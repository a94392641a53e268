#include <ranges>

#include <c10/core/GradMode.h>

#include <levin/compile/record/audit.h>
#include <levin/support/random.h>

namespace levin::detail::compile {

void Audit::keep_elements(const at::Tensor& tensor) {
  undo_steps_.emplace_back([target = tensor.variable_data(),
                            old = tensor.clone()] { target.copy_(old); });
}

void Audit::keep_gradient(const at::Tensor& parameter) {
  undo_steps_.emplace_back(
      [parameter, old = parameter.grad()] { parameter.mutable_grad() = old; });
}

void Audit::keep_state(const at::Generator& generator) {
  undo_steps_.emplace_back([generator, old = generator_state(generator)] {
    set_generator_state(generator, old);
  });
}

void Audit::put_off(std::function<void()> call) {
  calls_.push_back(std::move(call));
}

void Audit::catch_up() const {
  for (const auto& call : calls_) {
    call();
  }
}

void Audit::undo() const {
  const c10::NoGradGuard no_grad;
  for (const auto& step : std::views::reverse(undo_steps_)) {
    step();
  }
}

}  // namespace levin::detail::compile
