#pragma once

#include <thread>

namespace levin::detail {

/// LibTorch has one generator for the whole process. So runs on different
/// threads take each other's random numbers, and a seed cannot make them
/// repeat. Each run holds one of these, which tells the user when that happens.
class GeneratorWatch {
 public:
  explicit GeneratorWatch(bool is_seeded);
  GeneratorWatch(const GeneratorWatch&) = delete;
  GeneratorWatch& operator=(const GeneratorWatch&) = delete;
  ~GeneratorWatch();

  /// Call whenever the run starts to work on a thread.
  void enter();

 private:
  bool is_seeded_;
  std::thread::id thread_;
  bool was_reported_ = false;
};

}  // namespace levin::detail
