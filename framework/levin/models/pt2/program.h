// An exported program, ready to run: calls of LibTorch's operators on numbered
// slots.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include <ATen/core/dispatch/Dispatcher.h>

#include <levin/models/model_file.h>
#include <levin/models/pt2/arithmetic.h>
#include <levin/models/pt2/input_rules.h>

namespace levin::detail::pt2 {

/// The model's tensors take the first slots, in the order of ModelFile.
using Slot = int32_t;
constexpr Slot kNoSlot = -1;

struct Operand {
  enum class Kind : uint8_t {
    kConstant,
    kSlot,
    kList,

    /// Constants that follow the module when it is moved or converted.
    kDevice,
    kType,
  };

  Kind kind = Kind::kConstant;
  c10::IValue constant{};
  Slot slot = kNoSlot;
  std::vector<Operand> elements{};

  /// The constant that takes its place when the node's layer is in eval mode.
  std::optional<c10::IValue> in_eval{};
};

struct Node;

struct Block {
  std::vector<Node> nodes;
  std::vector<Operand> results;
};

/// A call through the dispatcher, with an operand for each of its arguments.
struct OperatorCall {
  enum class InEval : uint8_t { kRun, kReturnSelf, kFillWithOnes };

  c10::OperatorHandle op;
  InEval in_eval = InEval::kRun;

  /// For a norm, the position of the flag that makes it use its input's
  /// statistics.
  std::optional<int> statistics_flag{};
};

/// `with torch.no_grad()` and its opposite.
struct GradRegion {
  bool is_enabled;
};

struct AutocastRegion {
  /// Unset, it is the device that the module is on.
  std::optional<at::DeviceType> device;
  std::optional<at::ScalarType> type;
  bool is_enabled;
};

/// torch.cond. Its one operand chooses between two blocks.
struct Branch {};

struct Node {
  std::variant<Arithmetic, OperatorCall, GradRegion, AutocastRegion, Branch>
      action;
  std::vector<Operand> operands{};
  std::vector<Block> blocks{};

  /// Where the results go, with lists spelled out.
  std::vector<Slot> results{};

  /// The slots that no later node reads.
  std::vector<Slot> last_uses{};

  /// The position in ModelFile::layers of the module that made the call.
  size_t layer = 0;
};

/// A graph without in-place operations returns what it would have written.
struct Mutation {
  Slot target;
  size_t layer = 0;

  /// A norm updates these only in training mode, and behind autograd's back.
  bool is_statistic = false;
};

struct Program {
  std::string file_name;
  std::vector<ModelLayer> layers{};
  size_t slot_count = 0;

  std::vector<Slot> inputs{};
  InputRules input_rules{};

  /// Its results are the mutations and then the outputs.
  Block body{};
  std::vector<Mutation> mutations{};
  std::vector<std::string> output_names{};

  ModeWarnings warnings{};
};

/// Finds what train() and eval() change. See modes.cpp.
void add_mode_switches(Program& program,
                       const std::vector<ModelTensor>& tensors);

std::shared_ptr<const Computation> make_interpreter(Program program);

/// `aten::linear in "encoder.fc"`, for messages.
std::string describe(const Node& node, const Program& program);

}  // namespace levin::detail::pt2
