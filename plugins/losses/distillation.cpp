#include <c10/core/GradMode.h>

#include <levin/operators.h>

#include "classes.h"

namespace {

class Distillation final : public levin::SupervisedLoss {
 public:
  static constexpr std::string_view name() { return "distillation"; }
  static constexpr std::string_view help() {
    return "The KL divergence from a teacher's softened logits, times the "
           "temperature squared.";
  }

  static levin::OptionTable option_table() {
    return {{"teacher", "string", R"("teacher")",
             "A function or a network that the module offers."},
            {"input_field", "string", R"("x")",
             "The field that the teacher is given."},
            {"teacher_field", "string", "",
             "A field with the teacher's logits, in place of those two."},
            {"temperature", "number", "1",
             "Both sets of logits are divided by it."},
            {"class_dim", "integer", "",
             "The output's dimension of classes. It is required for more than "
             "two dimensions."}};
  }

  Distillation(const levin::Options& options, const levin::Context& context)
      : classes_(options),
        temperature_(options.get("temperature", 1.0, levin::Range::above(0))) {
    if (const auto field = options.find<std::string>("teacher_field")) {
      for (const char* key : {"teacher", "input_field"}) {
        if (options.contains(key)) {
          options[key].fail("has no effect beside teacher_field");
        }
      }
      field_ = *field;
      return;
    }

    const std::string teacher = options.get("teacher", "teacher");
    teacher_ = context.function(teacher);
    input_field_ = options.get("input_field", "x");
    field_ = c10::str(teacher, "(", input_field_, ")");
  }

  // The teacher must see whole samples, and sum() gets only the rows that
  // Step::mask keeps.
  void prepare(levin::Batch& batch) override {
    if (teacher_) {
      batch.set(field_, ask_teacher(batch));
    }
  }

  levin::LossSum sum(const levin::Batch& data, const at::Tensor& output,
                     const levin::Context& /*context*/) override {
    const at::Tensor logits = teacher_ && !data.contains(field_)
                                  ? ask_teacher(data)
                                  : data[field_].detach();
    if (logits.sizes() != output.sizes()) {
      throw levin::Error(c10::str("the teacher's logits have the shape ",
                                  logits.sizes(), ", expected the output's, ",
                                  output.sizes()));
    }

    const at::Tensor teacher = softened(logits.to(output.scalar_type()));
    const at::Tensor probs = teacher.exp();
    // A class that the teacher rules out adds nothing, even with a logit of
    // -inf.
    const at::Tensor gap =
        (teacher - softened(output)).masked_fill(probs.eq(0), 0);
    return {(probs * gap).sum() * (temperature_ * temperature_),
            teacher.numel() / teacher.size(-1)};
  }

 private:
  at::Tensor ask_teacher(const levin::Batch& batch) const {
    const c10::NoGradGuard no_grad;
    return teacher_(batch[input_field_]).detach();
  }

  at::Tensor softened(const at::Tensor& logits) {
    return (classes_.moved_last(logits) / temperature_).log_softmax(-1);
  }

  losses::ClassDimension classes_;
  double temperature_;
  levin::Function teacher_;
  std::string input_field_;
  std::string field_;
};

}  // namespace

LEVIN_PLUGIN(Distillation)
