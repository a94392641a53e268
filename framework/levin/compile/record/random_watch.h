#pragma once

#include <vector>

#include <ATen/core/Generator.h>

#include <levin/core/tensor.h>

namespace levin::detail::compile {

/// Notices if a step seeds or rewinds a generator, which is no operation.
class RandomWatch {
 public:
  void watch(const at::Generator& generator);

  /// Throws a Refusal if a generator has changed since accept().
  void check() const;
  void accept();

 private:
  struct Watched {
    at::Generator generator;
    std::string state;
  };

  std::vector<Watched> watched_;
};

}  // namespace levin::detail::compile
