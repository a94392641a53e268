#include <algorithm>
#include <ranges>

#include <ATen/ScalarOps.h>
#include <ATen/ops/scalar_tensor.h>
#include <fmt/format.h>

#include <levin/core/error.h>
#include <levin/models/pt2/program.h>
#include <levin/models/recompute.h>
#include <levin/runtime/batch_moments.h>
#include <levin/runtime/precision.h>

namespace levin::detail::pt2 {
namespace {

using Values = std::vector<c10::IValue>;

void note_last_uses(const std::vector<Operand>& operands,
                    std::vector<bool>& is_used_later,
                    std::vector<Slot>& last_uses) {
  for (const Operand& operand : operands) {
    if (operand.kind == Operand::Kind::kSlot && !is_used_later[operand.slot]) {
      is_used_later[operand.slot] = true;
      last_uses.push_back(operand.slot);
    }
    note_last_uses(operand.elements, is_used_later, last_uses);
  }
}

/// So that a tensor is freed when Python would free it.
void find_last_uses(Block& block, std::vector<bool>& is_used_later,
                    std::vector<Slot>& freed_after_block) {
  note_last_uses(block.results, is_used_later, freed_after_block);
  for (Node& node : std::views::reverse(block.nodes)) {
    for (Slot& result : node.results) {
      result = result != kNoSlot && is_used_later[result] ? result : kNoSlot;
    }
    for (Block& inner : node.blocks) {
      find_last_uses(inner, is_used_later, node.last_uses);
    }
    note_last_uses(node.operands, is_used_later, node.last_uses);
  }
}

/// Python's bindings make these conversions before they call an operator.
c10::IValue converted(c10::IValue value, const c10::TypePtr& type,
                      int64_t list_length) {
  using c10::TypeKind;
  switch (type->kind()) {
    case TypeKind::OptionalType:
      return value.isNone() ? value
                            : converted(std::move(value),
                                        type->containedType(0), list_length);
    case TypeKind::TensorType:
      if (value.isScalar()) {
        return at::native::wrapped_scalar_tensor(value.toScalar());
      }
      return value.isNone() ? at::Tensor() : value;
    case TypeKind::FloatType:
      return value.isScalar() ? value.toScalar().toDouble() : value;
    case TypeKind::BoolType:
      return value.isScalar() ? value.toScalar().toBool() : value;
    case TypeKind::IntType:
      return value.isBool() ? int64_t{value.toBool()} : value;
    case TypeKind::ListType: {
      const c10::impl::GenericList list(type->containedType(0));
      const Values elements =
          value.isList() ? value.toListRef().vec()
                         : Values(std::max<int64_t>(list_length, 1), value);
      for (const c10::IValue& element : elements) {
        list.push_back(converted(element, type->containedType(0), 0));
      }
      return list;
    }
    default:
      return value;
  }
}

void append_flattened(c10::IValue value, Values& into) {
  if (value.isList()) {
    const auto elements = value.toListRef();
    into.insert(into.end(), elements.begin(), elements.end());
  } else {
    into.push_back(std::move(value));
  }
}

/// Python makes this check outside the operator, so an export lacks it. The
/// variance of one value would leave NaN in the running statistics.
void check_has_variance(const c10::OperatorHandle& norm,
                        const at::Tensor& input) {
  const bool is_per_sample = norm.schema().name() == "aten::instance_norm";
  if (is_batch_shared() && !is_per_sample) {
    // In this form, an instance norm looks just like a batch norm.
    TORCH_CHECK(norm.schema().name() == "aten::batch_norm",
                "trainer.sync_batchnorm cannot reach a decomposed norm. Save "
                "the export without run_decompositions()");
    return;
  }
  const int64_t statistics =
      input.size(1) * (is_per_sample ? input.size(0) : 1);
  TORCH_CHECK_VALUE(
      input.numel() == 0 || input.numel() > statistics,
      "Expected more than 1 value per channel when training, got input size ",
      input.sizes());
}

/// One call of a program.
class Execution {
 public:
  Execution(std::shared_ptr<const Program> program, const ModelState& state,
            const std::vector<at::Tensor>& inputs)
      : owner_(std::move(program)),
        program_(*owner_),
        state_(state),
        slots_(state.tensors.begin(), state.tensors.end()) {
    slots_.resize(program_.slot_count);
    for (size_t i = 0; i < inputs.size(); ++i) {
      slots_[program_.inputs[i]] = inputs[i];
    }
  }

  Batch run() {
    run_body();
    const Values results = values_of(program_.body.results);
    auto result = results.begin();

    for (const Mutation& mutation : program_.mutations) {
      const c10::NoGradGuard no_grad;
      const at::Tensor& target = slots_[mutation.target].toTensor();
      if (!mutation.is_statistic) {
        target.copy_(result->toTensor());
      } else if (state_.is_training[mutation.layer]) {
        target.variable_data().copy_(result->toTensor());
      }
      ++result;
    }

    Batch outputs;
    for (const std::string& name : program_.output_names) {
      if (result->isTensor()) {
        outputs.set(name, result->toTensor());
      }
      ++result;
    }
    return outputs;
  }

 private:
  c10::IValue value_of(const Operand& operand) const {
    switch (operand.kind) {
      case Operand::Kind::kSlot:
        return slots_[operand.slot];
      case Operand::Kind::kDevice:
        return state_.device;
      case Operand::Kind::kType:
        return state_.converted(operand.constant.toScalarType());
      case Operand::Kind::kList: {
        const c10::impl::GenericList list(c10::AnyType::get());
        for (const Operand& element : operand.elements) {
          list.push_back(value_of(element));
        }
        return list;
      }
      default:
        return operand.constant;
    }
  }

  Values values_of(const std::vector<Operand>& operands) const {
    Values values;
    values.reserve(operands.size());
    for (const Operand& operand : operands) {
      values.push_back(value_of(operand));
    }
    return values;
  }

  void run_nodes(std::span<const Node> nodes) {
    for (const Node& node : nodes) {
      store(node,
            std::visit([&](const auto& action) { return run(action, node); },
                       node.action));
    }
  }

  Values run_block(const Block& block) {
    run_nodes(block.nodes);
    return values_of(block.results);
  }

  void run_body() {
    std::span<const Node> rest = program_.body.nodes;
    const auto number_of = [this](const Node& node) {
      return state_.recomputed_with.empty()
                 ? kNotRecomputed
                 : state_.recomputed_with[node.layer];
    };
    while (!rest.empty()) {
      const int number = number_of(rest.front());
      const auto end = std::ranges::find_if(
          rest, [&](const Node& node) { return number_of(node) != number; });
      const std::span<const Node> nodes(rest.begin(), end);
      number == kNotRecomputed ? run_nodes(nodes) : recompute(nodes);
      rest = rest.subspan(nodes.size());
    }
  }

  /// The inputs are all activations that later nodes still read.
  void recompute(std::span<const Node> nodes) {
    Execution later = *this;
    std::vector<size_t> places;
    std::vector<at::Tensor> inputs;
    for (size_t slot = state_.tensors.size(); slot < slots_.size(); ++slot) {
      if (slots_[slot].isTensor()) {
        places.push_back(slot);
        inputs.push_back(std::exchange(later.slots_[slot], {}).toTensor());
      }
    }

    run_recomputed(
        inputs, [&] { run_nodes(nodes); },
        [later, places, nodes](std::span<const at::Tensor> given) {
          Execution again = later;
          for (size_t i = 0; i < places.size(); ++i) {
            again.slots_[places[i]] = given[i];
          }
          again.run_nodes(nodes);
        });
  }

  void store(const Node& node, Values results) {
    Values flat;
    for (c10::IValue& result : results) {
      append_flattened(std::move(result), flat);
    }

    // The file gives an operator without results a None.
    if (flat.size() != node.results.size() && !results.empty()) {
      throw Error(fmt::format(
          "{} gave {} results, but {} in the export. Their number cannot "
          "depend on a dynamic size",
          describe(node, program_), flat.size(), node.results.size()));
    }

    for (size_t i = 0; i < flat.size(); ++i) {
      if (node.results[i] != kNoSlot) {
        slots_[node.results[i]] = std::move(flat[i]);
      }
    }
    for (const Slot slot : node.last_uses) {
      slots_[slot] = {};
    }
  }

  Values run(Arithmetic function, const Node& node) const {
    return {function(values_of(node.operands))};
  }

  Values run(const OperatorCall& call, const Node& node) const {
    using enum OperatorCall::InEval;
    const bool is_eval = !state_.is_training[node.layer];
    if (is_eval && call.in_eval != kRun) {
      const at::Tensor self = value_of(node.operands.front()).toTensor();
      return {call.in_eval == kFillWithOnes ? self.fill_(1) : self};
    }

    try {
      const auto& formals = call.op.schema().arguments();
      Values stack;
      stack.reserve(formals.size());
      for (size_t i = 0; i < formals.size(); ++i) {
        const Operand& operand = node.operands[i];
        stack.push_back(converted(
            is_eval && operand.in_eval ? *operand.in_eval : value_of(operand),
            formals[i].type(), formals[i].N().value_or(0)));
      }
      if (call.statistics_flag && stack[*call.statistics_flag].toBool()) {
        check_has_variance(call.op, stack.front().toTensor());
      }
      call.op.callBoxed(stack);
      return stack;
    } catch (c10::Error& error) {
      error.add_context(fmt::format("in {} of {}", describe(node, program_),
                                    program_.file_name));
      throw;
    }
  }

  Values run(const GradRegion& region, const Node& node) {
    const c10::AutoGradMode mode(region.is_enabled);
    return run_block(node.blocks.front());
  }

  Values run(const AutocastRegion& region, const Node& node) {
    if (region.device && region.device != state_.device.type()) {
      return run_block(node.blocks.front());
    }
    if (!region.is_enabled) {
      const NoAutocastGuard no_autocast;
      return run_block(node.blocks.front());
    }

    const at::ScalarType usual =
        autocast_type_on(state_.device.type())
            .value_or(state_.device.is_cpu() ? at::kBFloat16 : at::kHalf);
    const PrecisionGuard autocast(
        {.device = state_.device,
         .precision = {.autocast_type = region.type.value_or(usual)}});
    return run_block(node.blocks.front());
  }

  Values run(const Branch& /*branch*/, const Node& node) {
    const c10::IValue condition = value_of(node.operands.front());
    const bool holds = condition.isTensor() ? condition.toTensor().is_nonzero()
                                            : condition.toScalar().toBool();
    return run_block(holds ? node.blocks.front() : node.blocks.back());
  }

  // A copy may run in the backward pass, when the module is gone.
  std::shared_ptr<const Program> owner_;
  const Program& program_;
  ModelState state_;
  Values slots_;
};

class Interpreter final : public Computation {
 public:
  explicit Interpreter(Program program)
      : Computation(program.warnings),
        program_(std::make_shared<Program>(std::move(program))) {
    std::vector<bool> is_used_later(program_->slot_count);
    for (const Mutation& mutation : program_->mutations) {
      is_used_later[mutation.target] = true;
    }
    std::vector<Slot> freed_at_end;
    find_last_uses(program_->body, is_used_later, freed_at_end);
  }

  Batch run(const std::vector<at::Tensor>& inputs,
            const ModelState& state) const override {
    try {
      program_->input_rules.check(inputs, state);
      return Execution(program_, state, inputs).run();
    } catch (const Error& error) {
      throw Error(fmt::format("{}: {}", program_->file_name, error.what()));
    }
  }

  bool can_recompute() const override { return true; }

 private:
  std::shared_ptr<Program> program_;
};

}  // namespace

std::string describe(const Node& node, const Program& program) {
  const auto* call = std::get_if<OperatorCall>(&node.action);
  const std::string& layer = program.layers[node.layer].name;
  return (call != nullptr ? call->op.schema().name() : "a part of the graph") +
         (layer.empty() ? "" : fmt::format(" in \"{}\"", layer));
}

std::shared_ptr<const Computation> make_interpreter(Program program) {
  return std::make_shared<Interpreter>(std::move(program));
}

}  // namespace levin::detail::pt2
