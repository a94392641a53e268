#include <algorithm>
#include <ranges>

#include <ATen/Parallel.h>
#include <ATen/ceil_div.h>

#include <levin/compile/plan/fusion.h>
#include <levin/support/threads.h>

namespace levin::detail::compile {
namespace {

using Place = FusedLoop::Place;

// Longer chains gain nothing, and take ever longer to plan.
constexpr size_t kMostAssignments = 64;

bool clashes_with_any(const Access& access, const std::vector<Access>& others) {
  return std::ranges::any_of(
      others, [&](const Access& other) { return clash(access, other); });
}

/// Turns assignments into a loop's steps. Each value gets a new register.
class LoopWriter {
 public:
  void assign(const Assignment& assignment, bool is_stored) {
    const Geometry& shape = assignment.target.geometry;
    const Access target = write_of(assignment);
    const bool is_direct = is_stored && is_plain_row(target, 1);

    // What is only read now may have changed by the time that it is used.
    Expression value = assignment.value;
    if (value.inputs.empty() &&
        (is_stored || std::holds_alternative<Value>(value.head))) {
      value = {Primitive::kCopy, {value}};
    }

    const Place place = evaluate(value, shape, is_direct ? &target : nullptr);
    if (is_stored) {
      const int32_t operand = operand_for(target);
      operands[operand].is_written = true;
      if (!is_direct) {
        loop.steps.push_back({.kind = FusedLoop::Step::Kind::kScatter,
                              .inputs = {place},
                              .operand = operand});
      }
    }
    known_.emplace_back(target, place);
  }

  FusedLoop loop;
  std::vector<Kernel::Operand> operands;

 private:
  static bool is_plain_row(const Access& access, int64_t stride) {
    return !access.walk.is_boolean && access.walk.axes.size() == 1 &&
           access.walk.axes[0].stride == stride;
  }

  Place evaluate(const Expression& expression, const Geometry& shape,
                 const Access* target = nullptr) {
    if (const auto* number = std::get_if<float>(&expression.head)) {
      loop.numbers.push_back(*number);
      return {Place::Kind::kNumber,
              static_cast<int32_t>(loop.numbers.size() - 1)};
    }
    if (const auto* value = std::get_if<Value>(&expression.head)) {
      return load(Access::of(*value, shape));
    }

    FusedLoop::Step step{.function = std::get<Primitive>(expression.head)};
    for (size_t i = 0; i < expression.inputs.size(); ++i) {
      step.inputs.at(i) = evaluate(expression.inputs[i], shape);
    }
    step.result = target != nullptr
                      ? Place{Place::Kind::kContiguous, operand_for(*target)}
                      : new_register();
    return loop.steps.emplace_back(step).result;
  }

  Place load(const Access& access) {
    for (const auto& [known, place] : std::views::reverse(known_)) {
      if (known == access) {
        return place;
      }
    }
    const int32_t operand = operand_for(access);
    if (is_plain_row(access, 1)) {
      return {Place::Kind::kContiguous, operand};
    }
    if (is_plain_row(access, 0)) {
      return {Place::Kind::kUniform, operand};
    }
    loop.steps.push_back({.kind = FusedLoop::Step::Kind::kGather,
                          .result = new_register(),
                          .operand = operand});
    return known_.emplace_back(access, loop.steps.back().result).second;
  }

  int32_t operand_for(const Access& access) {
    const auto position =
        std::ranges::find(accesses_, access) - accesses_.begin();
    if (position == std::ssize(accesses_)) {
      accesses_.push_back(access);
      loop.operands.push_back(access.walk);
      operands.push_back({.buffer = access.buffer, .offset = access.offset});
    }
    return static_cast<int32_t>(position);
  }

  Place new_register() {
    return {Place::Kind::kRegister, loop.register_count++};
  }

  std::vector<Access> accesses_;  // by operand
  std::vector<std::pair<Access, Place>> known_;
};

/// Lets values that are not needed at the same time share a register.
void share_registers(FusedLoop& loop) {
  std::vector<int32_t> given(loop.register_count, kNone);
  std::vector<int32_t> free;
  loop.register_count = 0;
  const auto rename = [&](Place& place) {
    if (place.kind != Place::Kind::kRegister) {
      return;
    }
    if (given[place.index] == kNone) {
      if (free.empty()) {
        free.push_back(loop.register_count++);
      }
      given[place.index] = free.back();
      free.pop_back();
    }
    place.index = given[place.index];
  };

  // Going backwards, a value's life ends at the step that makes it.
  for (FusedLoop::Step& step : std::views::reverse(loop.steps)) {
    rename(step.result);
    if (step.result.kind == Place::Kind::kRegister) {
      free.push_back(step.result.index);
    }
    std::ranges::for_each(step.inputs, rename);
  }
}

/// It cuts the work where LibTorch does, since only some threads may be
/// flushing denormals.
void run_on_threads(const FusedLoop& loop, Addresses operands, int64_t count) {
  const int64_t threads = std::min<int64_t>(
      at::ceil_div(count, kElementsPerThread), at::get_num_threads());
  const int64_t share = at::ceil_div(count, threads);
  in_parts(threads, threads, [&](int64_t first, int64_t end) {
    loop.run(operands.all(), first * share, std::min(end * share, count));
  });
}

}  // namespace

bool suits_a_loop(const Assignment& assignment) {
  const auto has_known_type = [](const Value& value) {
    return value.geometry.type == at::kFloat ||
           value.geometry.type == at::kBool;
  };
  if (!has_known_type(assignment.target) ||
      !std::ranges::all_of(tensors_in(assignment.value), has_known_type)) {
    return false;
  }

  // LibTorch transposes a large tensor tile by tile.
  const std::vector<Access> reads = reads_of(assignment);
  const bool transposes =
      assignment.target.geometry.numel() > kElementsPerThread &&
      std::ranges::any_of(reads, [](const Access& read) {
        return read.walk.axes.size() > 1 && read.walk.axes[0].stride > 1;
      });
  const Access write = write_of(assignment);
  return !transposes && write.walk.axes[0].stride > 0 &&
         !clashes_with_any(write, reads);
}

bool Fusion::accepts(const Assignment& assignment) const {
  const Access write = write_of(assignment);
  return assignments_.size() < kMostAssignments &&
         assignments_.front().target.geometry.numel() ==
             assignment.target.geometry.numel() &&
         !clashes_with_any(write, reads_) &&
         !clashes_with_any(write, writes_) &&
         std::ranges::none_of(
             reads_of(assignment),
             [&](const Access& read) {
               return clashes_with_any(read, writes_);
             });
}

void Fusion::add(const Assignment& assignment) {
  assignments_.push_back(assignment);
  writes_.push_back(write_of(assignment));
  std::ranges::move(reads_of(assignment), std::back_inserter(reads_));
}

Kernel Fusion::finish(c10::function_ref<bool(BufferId)> is_internal) const {
  LoopWriter writer;
  for (const Assignment& assignment : assignments_) {
    writer.assign(assignment, !is_internal(assignment.target.buffer));
  }
  share_registers(writer.loop);

  const int64_t count = assignments_.front().target.geometry.numel();
  const auto run = [loop = std::move(writer.loop), count](Addresses operands) {
    count <= kElementsPerThread ? loop.run(operands.all(), 0, count)
                                : run_on_threads(loop, operands, count);
  };
  return {.operands = std::move(writer.operands), .run = run};
}

}  // namespace levin::detail::compile
