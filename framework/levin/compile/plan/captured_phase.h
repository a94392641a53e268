#pragma once

#include <memory>
#include <vector>

#include <levin/compile/plan/frame.h>
#include <levin/compile/plan/schedule.h>
#include <levin/runtime/device_graph.h>

namespace levin::detail::compile {

/// A phase as a graph on the device. A graph works on fixed memory, so this
/// copies its inputs in, and lends its results out until the next launch.
class CapturedPhase {
 public:
  /// `fixed` has, by buffer, the memory of the earlier graphs' results, and
  /// gains this one's. It throws what the device throws if the capture fails.
  CapturedPhase(const Tape& tape, const Phase& phase, at::Device device,
                Frame& first_frame, std::vector<c10::Storage>& fixed);

  void launch(Frame& frame);

 private:
  struct Input {
    BufferId buffer;
    at::Tensor bytes;
    bool is_written;
  };

  struct Result {
    BufferId buffer;
    at::Tensor bytes;
    std::optional<WeakStorage> loan{};
  };

  void find_inputs(const Tape& tape, const Phase& phase, at::Device device,
                   const std::vector<c10::Storage>& fixed);

  enum class Direction : uint8_t { kIn, kOut };
  void copy_inputs(Frame& frame, Direction direction) const;

  std::vector<Input> inputs_;
  std::vector<Result> results_;
  std::vector<BufferId> released_;
  std::unique_ptr<DeviceGraph> graph_;
};

}  // namespace levin::detail::compile
