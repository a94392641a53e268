// An export keeps only the way that Python took through the model, with the
// mode baked into the calls. This finds the calls that eval() would have made
// differently.
#include <algorithm>
#include <map>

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

  bool takes_result_of(const CallView& earlier) const {
    return earlier.node.results == std::vector{node.operands.front().slot};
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
      : program_(program) {
    collect_calls(program.body, calls_);
    for (Slot slot = 0; slot < std::ssize(tensors); ++slot) {
      states_[slot] = &tensors[slot];
    }
  }

  void run() {
    for (size_t i = 0; i < calls_.size(); ++i) {
      const CallView& view = calls_[i];
      note_alias(view);
      if (switch_arguments(view) || switch_counter(view) ||
          switch_stochastic_depth(i) || switch_drop_path(i)) {
        has_switch_ = true;
      } else if (draws_numbers(view) || writes_to_state(view)) {
        unswitched_.push_back(describe(view.node, program_));
      }
    }

    if (!has_switch_ && !stuck_in_eval_.empty()) {
      program_.warnings.for_training = fmt::format(
          "was exported in eval mode, so train() cannot switch on {}. Export "
          "the model after model.train()",
          stuck_in_eval_);
    }
    if (!unswitched_.empty()) {
      program_.warnings.for_eval = fmt::format(
          "{}{} also runs in eval mode. If Python's eval() leaves it out, "
          "export the model in eval mode too, and give that file as eval_path",
          unswitched_.front(),
          unswitched_.size() > 1 ? fmt::format(", like {} more such calls,",
                                               unswitched_.size() - 1)
                                 : "");
    }
  }

 private:
  bool switch_arguments(const CallView& view) {
    const Operand* mean = view.find("running_mean");
    if (mean != nullptr || view.is("aten::_native_batch_norm_legit")) {
      view.call.statistics_flag = view.call.op.schema().argumentIndexWithName(
          view.is("aten::instance_norm") ? "use_input_stats" : "training");
    }

    // A norm without running statistics uses those of the batch in both modes.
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
    const auto found = states_.find(operand.slot);
    return found == states_.end() ? nullptr : found->second;
  }

  /// The result of a view or of a write in place stands for its first operand.
  void note_alias(const CallView& view) {
    const auto& returns = view.call.op.schema().returns();
    if (returns.empty() || returns.front().alias_info() == nullptr ||
        view.node.operands.empty()) {
      return;
    }
    if (const ModelTensor* state = state_in(view.node.operands.front())) {
      for (const Slot result : view.node.results) {
        states_[result] = state;
      }
      states_.erase(kNoSlot);
    }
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
        !scale.takes_result_of(draw)) {
      return false;
    }
    draw.call.in_eval = InEval::kFillWithOnes;
    scale.call.in_eval = InEval::kReturnSelf;
    return true;
  }

  /// Hugging Face's form of it is x.div(p) * floor(p + rand()).
  bool switch_drop_path(size_t position) const {
    if (!calls_[position].is("aten::rand") || position + 3 >= calls_.size()) {
      return false;
    }

    const CallView& shift = calls_[position + 1];
    const CallView& floor = calls_[position + 2];
    const CallView& scale = calls_[position + 3];
    if (!shift.is("aten::add") || !shift.takes_result_of(calls_[position]) ||
        !(floor.is("aten::floor") || floor.is("aten::floor_")) ||
        !floor.takes_result_of(shift) || !scale.is("aten::div") ||
        !shift.number("other") ||
        scale.number("other") != shift.number("other")) {
      return false;
    }
    floor.call.in_eval = InEval::kFillWithOnes;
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
  std::vector<CallView> calls_;

  /// The model's tensors, and the slots that share their memory.
  std::map<Slot, const ModelTensor*> states_;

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
