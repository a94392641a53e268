// One recorded operation, as its translation sees it.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include <levin/compile/tape.h>
#include <levin/models/onnx/memory.h>

namespace levin::detail::onnx {

/// The same thing in each recording.
template <typename T>
using Each = std::array<T, kRecordings>;

/// The recordings, and what their buffers hold so far.
class Recordings {
 public:
  /// `weights` gives the file's tensors their names.
  Recordings(const Each<const compile::Tape*>& tapes, Graph& graph,
             const NamedTensors& weights);

  const compile::Tape& tape(size_t recording) const {
    return *tapes_[recording];
  }
  Graph& graph() const { return graph_; }

  Layout layout_of(const Each<compile::ValueId>& value) const;
  Wire read(const Each<compile::ValueId>& value);
  void write(const Each<compile::ValueId>& value, const Wire& wire);

  /// For a number that differs between the recordings, it must be whole.
  Wire number(const Each<c10::IValue>& values) const;

 private:
  Memory& memory_of(const Each<compile::ValueId>& value);
  void load_state(const Each<compile::ValueId>& value, Memory& memory);

  Each<const compile::Tape*> tapes_;
  Graph& graph_;
  const NamedTensors& weights_;
  std::map<compile::BufferId, Memory> memories_;
};

class Call {
 public:
  class Argument {
   public:
    Argument(const Call& call, std::optional<size_t> position,
             int32_t element = compile::kNone)
        : call_(call), position_(position), element_(element) {}

    /// False if it is None, or if this overload has no such argument.
    bool is_given() const;
    bool is_tensor() const { return value().has_value(); }

    /// A tensor or a number.
    Wire wire() const;
    Wire wire(at::ScalarType type) const;

    /// A tensor's.
    Sizes sizes() const;
    int64_t rank() const { return std::ssize(sizes()); }

    std::vector<Argument> elements() const;

    // These must not depend on the batch size.
    int64_t integer() const { return fixed().toInt(); }
    Integers integers() const;
    double number() const { return fixed().toScalar().toDouble(); }
    bool flag() const { return is_given() && fixed().toBool(); }
    std::string text() const { return is_given() ? fixed().toStringRef() : ""; }

    /// A list of integers that may.
    Sizes size_list() const;

    /// The integer as one of `rank` dimensions, counted from the front.
    int64_t axis(int64_t rank) const;

   private:
    friend class Call;

    std::optional<Each<compile::ValueId>> value() const;
    Each<c10::IValue> values() const;
    c10::IValue fixed() const;

    const Call& call_;
    std::optional<size_t> position_;
    int32_t element_;
  };

  Call(Recordings& recordings,
       const Each<const compile::Operation*>& operations)
      : graph(recordings.graph()),
        recordings_(recordings),
        operations_(operations) {}

  Argument operator[](const char* name) const;
  Argument at(size_t position) const { return {*this, position}; }

  /// Of the first result, unless another is named.
  at::ScalarType type(size_t result = 0) const;
  Sizes sizes(size_t result = 0) const;

  /// What LibTorch would compute the first two arguments in.
  at::ScalarType common_type() const;

  /// A number of the result's type.
  Wire number(const at::Scalar& value) const {
    return graph.number(value, type());
  }

  /// The result as a constant, if it follows from fixed numbers alone.
  std::optional<Wire> folded() const;

  /// Translates it, and writes its results.
  void translate();

  Graph& graph;

 private:
  const compile::Operation& operation() const { return *operations_.front(); }
  std::vector<std::optional<Each<compile::ValueId>>> targets() const;
  std::vector<Wire> readable_inputs() const;

  Recordings& recordings_;
  Each<const compile::Operation*> operations_;
};

/// Gives the operation's first results. It may leave out the others.
struct Translation {
  template <std::invocable<const Call&> Function>
  Translation(Function function)
      : run([function =
                 std::move(function)](const Call& call) -> std::vector<Wire> {
          return {function(call)};
        }) {}

  std::function<std::vector<Wire>(const Call&)> run;
};

/// By the operator's name without "aten::". One entry serves all overloads, and
/// the form that works in place.
using Translations = std::map<std::string_view, Translation>;

Translations elementwise_translations();
Translations reduction_translations();
Translations indexing_translations();
Translations layer_translations();
Translations spatial_translations();

/// It is said to write to its statistics, but in eval mode it does not.
bool is_batch_norm(const compile::Operation& operation);

/// With zeros in the rows that are all -inf, where Softmax gives NaN.
Wire safe_softmax(Graph& graph, const Wire& scores, int64_t axis);

}  // namespace levin::detail::onnx
