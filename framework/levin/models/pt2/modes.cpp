// An export keeps only the way that Python took through the model, with the
// mode baked into the calls. This finds the calls that eval() would have made
// differently.
#include <algorithm>

#include <fmt/format.h>

#include <levin/models/pt2/program.h>
#include <levin/support/text.h>

namespace levin::detail::pt2 {
namespace {

using InEval = OperatorCall::InEval;

/// A node that calls an operator.
struct CallView {
  Node& node;
  OperatorCall& call;

  bool is(std::string_view name) const {
    return call.op.schema().name() == name;
  }

  Operand* find(std::string_view argument) const {
    const auto position = call.op.schema().argumentIndexWithName(argument);
    return position ? &node.operands[*position] : nullptr;
  }

  std::optional<double> number(std::string_view argument) const {
    const Operand* operand = find(argument);
    return operand != nullptr && operand->constant.isScalar()
               ? std::optional(operand->constant.toScalar().toDouble())
               : std::nullopt;
  }
};

void collect_calls(Block& block, std::vector<CallView>& calls) {
  for (Node& node : block.nodes) {
    if (auto* call = std::get_if<OperatorCall>(&node.action)) {
      calls.push_back({.node = node, .call = *call});
    }
    for (Block& inner : node.blocks) {
      collect_calls(inner, calls);
    }
  }
}

class ModeFinder {
 public:
  ModeFinder(Program& program, const std::vector<ModelTensor>& tensors)
      : program_(program), tensors_(tensors) {
    collect_calls(program.body, calls_);
  }

  void run() {
    for (size_t i = 0; i < calls_.size(); ++i) {
      const CallView& view = calls_[i];
      if (switch_arguments(view) || switch_counter(view) ||
          switch_stochastic_depth(i)) {
        has_switch_ = true;
      } else if (draws_numbers(view) || writes_to_state(view)) {
        unswitched_.push_back(describe(view.node, program_));
      }
    }

    if (!has_switch_ && !stuck_in_eval_.empty()) {
      program_.warning_for_training = fmt::format(
          "was exported in eval mode, so train() cannot switch on {}. Export "
          "the model after model.train()",
          stuck_in_eval_);
    }
    if (!unswitched_.empty()) {
      program_.warning_for_eval = fmt::format(
          "{}{} also runs in eval mode. If Python's eval() leaves it out, "
          "export "
          "the model in eval mode too, and give that file as eval_path",
          unswitched_.front(),
          unswitched_.size() > 1 ? fmt::format(", like {} more such calls,",
                                               unswitched_.size() - 1)
                                 : "");
    }
  }

 private:
  bool switch_arguments(const CallView& view) {
    // A norm without running statistics uses those of the batch in both modes.
    const Operand* mean = view.find("running_mean");
    if (mean != nullptr && mean->kind != Operand::Kind::kSlot) {
      return false;
    }
    if (view.is("aten::_native_batch_norm_legit") && mean == nullptr) {
      return false;
    }

    for (const char* name : {"training", "train", "use_input_stats"}) {
      if (view.number(name) == 1) {
        view.find(name)->in_eval = false;
        return true;
      }
      const bool has_effect =
          view.number("p") != 0 && view.number("dropout") != 0;
      if (view.number(name) == 0 && has_effect && stuck_in_eval_.empty()) {
        stuck_in_eval_ = describe(view.node, program_);
      }
    }

    if (view.number("dropout_p") > 0) {
      view.find("dropout_p")->in_eval = 0.0;
      return true;
    }
    return false;
  }

  const ModelTensor* state_in(const Operand& operand) const {
    const bool is_state = operand.kind == Operand::Kind::kSlot &&
                          operand.slot < std::ssize(tensors_);
    return is_state ? &tensors_[operand.slot] : nullptr;
  }

  bool switch_counter(const CallView& view) const {
    const ModelTensor* target =
        view.is("aten::add_") ? state_in(view.node.operands.front()) : nullptr;
    if (target == nullptr || !target->name.ends_with("num_batches_tracked")) {
      return false;
    }
    view.call.in_eval = InEval::kReturnSelf;
    return true;
  }

  /// torchvision and timm multiply by empty().bernoulli_(p).div_(p), and in
  /// eval mode by nothing.
  bool switch_stochastic_depth(size_t position) const {
    const CallView& draw = calls_[position];
    if (!draw.is("aten::bernoulli_") || position + 1 == calls_.size()) {
      return false;
    }

    const CallView& scale = calls_[position + 1];
    if (!scale.is("aten::div_") || !draw.number("p") ||
        scale.number("other") != draw.number("p") ||
        draw.node.results != std::vector{scale.node.operands.front().slot}) {
      return false;
    }
    draw.call.in_eval = InEval::kFillWithOnes;
    scale.call.in_eval = InEval::kReturnSelf;
    return true;
  }

  static bool draws_numbers(const CallView& view) {
    const bool has_mode = view.find("train") != nullptr ||
                          view.find("training") != nullptr ||
                          view.find("dropout_p") != nullptr;
    return view.call.op.hasTag(at::Tag::nondeterministic_seeded) && !has_mode;
  }

  bool writes_to_state(const CallView& view) const {
    const auto& formals = view.call.op.schema().arguments();
    for (size_t i = 0; i < formals.size(); ++i) {
      const ModelTensor* state = state_in(view.node.operands[i]);
      const c10::AliasInfo* alias = formals[i].alias_info();
      if (state != nullptr && state->kind != ModelTensor::Kind::kConstant &&
          alias != nullptr && alias->isWrite()) {
        return true;
      }
    }
    return false;
  }

  Program& program_;
  const std::vector<ModelTensor>& tensors_;
  std::vector<CallView> calls_;

  bool has_switch_ = false;
  std::string stuck_in_eval_;
  Names unswitched_;
};

}  // namespace

void add_mode_switches(Program& program,
                       const std::vector<ModelTensor>& tensors) {
  ModeFinder(program, tensors).run();
}

}  // namespace levin::detail::pt2
