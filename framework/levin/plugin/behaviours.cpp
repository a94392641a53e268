// These destructors anchor the virtual tables and type information in the
// framework, so that every plugin shares one copy of them.
#include <levin/plugin/behaviours.h>

namespace levin {

Run::~Run() = default;
Hooks::~Hooks() = default;
Plugin::~Plugin() = default;
Regularizer::~Regularizer() = default;
Loss::~Loss() = default;
Metric::~Metric() = default;
Callback::~Callback() = default;
Logger::~Logger() = default;

// These hooks come in the middle of a step. Their defaults have one address for
// the whole process, so a compiled step can tell that nobody overrides them.
void Hooks::on_before_zero_grad(Run& /*run*/, Optimizer& /*optimizer*/) {}
void Hooks::on_before_backward(Run& /*run*/, const at::Tensor& /*loss*/) {}
void Hooks::on_after_backward(Run& /*run*/) {}
void Hooks::on_before_optimizer_step(Run& /*run*/, Optimizer& /*optimizer*/) {}
void Hooks::on_term_start(Run& /*run*/, std::string_view /*label*/,
                          double /*weight*/) {}
void Hooks::on_term_end(Run& /*run*/, const TermReport& /*term*/) {}

}  // namespace levin
