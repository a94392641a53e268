#pragma once

#include <unordered_map>
#include <vector>

#include <levin/compile/record/guards.h>
#include <levin/compile/tape.h>

namespace levin::detail::compile {

/// Why a step cannot be replayed. The recorder catches it.
struct Refusal {
  /// It completes "the step ...".
  std::string cause;

  /// Whether a step may do this just once, as when it fills a cache.
  bool may_pass = false;
};

/// Tells which of a tape's values a tensor is, while the tape is recorded. It
/// goes by storage and geometry, because autograd makes shallow copies.
class BufferTable {
 public:
  explicit BufferTable(Tape& tape) : tape_(tape) {}
  BufferTable(const BufferTable&) = delete;
  BufferTable& operator=(const BufferTable&) = delete;
  ~BufferTable();

  bool knows(const at::Tensor& tensor) const;

  /// Gives a tensor's storage a new buffer.
  ValueId add(const at::Tensor& tensor, Buffer::Kind kind);

  /// A tensor on an unknown storage is taken for state, until it turns out not
  /// to outlive the step.
  ValueId value_of(const at::Tensor& tensor);

  void note_write(BufferId buffer);

  /// Removes the tripwire from a buffer that Levin is about to use, or from all
  /// of them. rearm() puts them back.
  void disarm(BufferId buffer);
  void disarm_all();
  void rearm();

  /// While this is on, a buffer with a tripwire is also sealed.
  void set_sealing(bool seals);

  /// Lets go of the storages that nobody else holds.
  void sweep();

  /// Checks that nothing but `gradients` has outlived the step, and guards the
  /// state.
  void finish(const std::vector<at::Tensor>& gradients, Guards& guards);

 private:
  /// A tensor of the program's, on a buffer that is state.
  struct Sighting {
    const c10::TensorImpl* identity;
    WeakTensor tensor;
    Geometry geometry;
  };

  struct Entry {
    c10::Storage storage{};
    std::vector<ValueId> values{};
    std::vector<Sighting> sightings{};
    bool is_armed = false;
    bool is_written = false;
  };

  ValueId add_constant(const at::Tensor& tensor);
  ValueId value_on(BufferId buffer, const at::Tensor& tensor);
  void note_sighting(BufferId buffer, const at::Tensor& tensor);
  void release(BufferId buffer);
  void guard_state(BufferId buffer, Guards& guards);

  Tape& tape_;
  std::vector<Entry> entries_;  // one for each buffer
  std::unordered_map<const c10::StorageImpl*, BufferId> live_;
  std::vector<BufferId> disarmed_;
  bool seals_ = false;
};

}  // namespace levin::detail::compile
