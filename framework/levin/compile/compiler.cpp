#include <levin/compile/compiled_step.h>
#include <levin/compile/compiler.h>

namespace levin::detail {

Compiler::Compiler(CompilerOptions options) : options_(std::move(options)) {}

Compiler::~Compiler() = default;

Step Compiler::run(const StepCall& call, Batch& batch, StepBody body) {
  // A step that runs inside another one cannot be recorded by itself.
  refuse_to_compile("runs another step inside it");
  if (options_.mode == CompileMode::kOff || batch.size() == 0) {
    return body(batch);
  }

  auto& step = steps_[call.name];
  if (!step) {
    step = std::make_unique<compile::CompiledStep>(call.name, options_);
  }
  const compile::StepScope scope(batch);
  return step->run(call, batch, body);
}

void Compiler::invalidate(std::string_view reason) {
  for (const auto& [name, step] : steps_) {
    step->invalidate(reason);
  }
}

std::string Compiler::summary() const {
  std::string text;
  for (const auto& [name, step] : steps_) {
    text += step->summary();
  }
  return text;
}

}  // namespace levin::detail
