// A recorded step: a flat list of tensor operations and calls to the host.
#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include <ATen/core/dispatch/Dispatcher.h>

#include <levin/compile/geometry.h>
#include <levin/compile/host_calls.h>
#include <levin/runtime/kernels/routine.h>

namespace levin::detail::compile {

/// Positions in Tape::buffers and Tape::values.
using BufferId = int32_t;
using ValueId = int32_t;
constexpr int32_t kNone = -1;

/// A storage that the step uses.
struct Buffer {
  enum class Kind : uint8_t {
    kField,      // of the batch. Field i is buffer i, and value i.
    kState,      // it outlives the step, as a parameter does
    kConstant,   // a number that the host made into a tensor
    kTemporary,  // an operation makes it
    kFed,        // a HostCall makes it
  };

  Kind kind;
  at::Device device;
  size_t bytes;

  /// The tensor that the buffer came with.
  ValueId first_value;

  /// For state: its storage, and where that had its memory.
  std::optional<WeakStorage> storage{};
  const void* address = nullptr;

  at::Tensor constant{};

  /// For a temporary that needs no storage of its own.
  std::optional<size_t> arena_offset{};

  /// Whether it stands for a plain number, as in tensor + 1.
  bool is_number() const {
    return constant.defined() &&
           constant.unsafeGetTensorImpl()->is_wrapped_number();
  }
};

/// A tensor. Views are only other values on a buffer, and need no operation.
struct Value {
  BufferId buffer;
  Geometry geometry;

  bool operator==(const Value&) const = default;
};

/// The thread's settings that a kernel may heed.
struct Modes {
  bool operator==(const Modes&) const = default;

  /// A few kernels save work if they know that no backward pass follows.
  bool has_gradients = false;
  bool is_inference = false;
  bool flushes_denormals = false;

  /// Autocast is off below an operator that it has a rule for. Below any other,
  /// it applies to the operators that the kernel calls.
  at::DeviceType autocast_device = at::kCPU;
  std::optional<at::ScalarType> autocast_type{};
};

/// A call of one of LibTorch's operators, below autograd.
struct Operation {
  /// Where a tensor goes among the arguments.
  struct Input {
    size_t argument;
    int32_t element;  // kNone, unless the argument is a list
    ValueId value;

    bool operator==(const Input&) const = default;
  };

  c10::OperatorHandle op;
  std::vector<c10::IValue> arguments{};  // without their tensors
  std::vector<Input> inputs{};

  /// For each tensor that it returns, the value if its buffer is a new one.
  std::vector<ValueId> results{};
  std::vector<BufferId> written{};

  Modes modes{};

  /// Whether it gives another shape to a tensor that it writes to.
  bool resizes = false;

  bool is_random = false;

  /// Whether all it does is to queue work on the device.
  bool can_be_captured = false;
};

struct HostCall {
  std::string label;
  const void* object = nullptr;
  Timing timing;
  bool has_gradients = false;

  /// Either it is handed tensors...
  HostWork work{};
  std::vector<ValueId> inputs{};

  /// ...and unless it takes them over, they must keep the values they have now.
  bool takes_inputs_over = false;

  /// Or it makes one.
  std::function<at::Tensor()> source{};
  ValueId result = kNone;
};

/// Levin's own code for one or more operations, on the CPU. Only a plan has
/// these. A temporary gets its memory when the first of them uses it.
struct Kernel {
  struct Operand {
    BufferId buffer;
    size_t offset;  // in bytes
    bool is_written = false;
  };

  std::string label{};
  bool is_loop = false;
  bool flushes_denormals = false;
  std::vector<Operand> operands{};
  std::function<void(Addresses)> run;
};

using Instruction = std::variant<Operation, HostCall, Kernel>;

struct Tape {
  std::vector<Buffer> buffers;
  std::vector<Value> values;
  std::vector<Instruction> instructions;
  size_t arena_bytes = 0;

  /// The buffers that an instruction is handed, and those that it makes.
  std::vector<BufferId> inputs_of(const Operation& operation) const;
  std::vector<BufferId> inputs_of(const Instruction& instruction) const;
  std::vector<BufferId> results_of(const Operation& operation) const;
  std::vector<BufferId> results_of(const Instruction& instruction) const;
  static std::vector<BufferId> written_by(const Instruction& instruction);

 private:
  std::vector<BufferId> buffers_of(std::span<const ValueId> ids) const;
};

std::string name_of(const Operation& operation);
std::string name_of(const Instruction& instruction);

/// Compares two of an Operation's arguments. It tells 0 from -0.
bool is_same_argument(const c10::IValue& one, const c10::IValue& other);

/// Says where two recordings first differ, or nothing if they do the same.
std::optional<std::string> difference(const Tape& before, const Tape& now);

}  // namespace levin::detail::compile
