#pragma once

#include <cstdint>
#include <memory>

#include <levin/core/api.h>

namespace levin {

/// While it lives, the thread that made it draws its random numbers from a
/// stream of its own, and not from the generators that LibTorch shares among
/// all threads. The numbers are those that follow torch::manual_seed(seed).
///
/// A Trainer or a Stepper that is made meanwhile keeps that stream for good, on
/// whichever thread it is called. Its seed and its checkpoints then apply to
/// that stream alone.
class LEVIN_API RandomStream {
 public:
  explicit RandomStream(uint64_t seed);
  RandomStream(const RandomStream&) = delete;
  RandomStream& operator=(const RandomStream&) = delete;
  ~RandomStream();

 private:
  struct Data;
  std::unique_ptr<Data> data_;
};

}  // namespace levin
