#pragma once

#include <map>

#include <levin/distributed/collectives.h>

#include "scenarios.h"

namespace worker {

/// Passes everything on to a real group, and counts. It also holds on to the
/// last sum, as Gloo's threads do for a moment.
class CollectiveCounter final : public levin::detail::Collectives {
 public:
  explicit CollectiveCounter(const levin::Group& group)
      : real_(*group.collectives()) {}

  int rank() const override { return real_.rank(); }
  int size() const override { return real_.size(); }
  void abandon(std::string_view reason) override { real_.abandon(reason); }

  Wait all_reduce(const Tensor& tensor, levin::Reduction reduction) override {
    ++calls;
    last_sum_ = tensor;
    return real_.all_reduce(tensor, reduction);
  }
  void broadcast(const Tensor& tensor, int root) override {
    ++calls;
    real_.broadcast(tensor, root);
  }
  Tensor all_gather(const Tensor& tensor) override {
    ++calls;
    return real_.all_gather(tensor);
  }
  Wait reduce_scatter(const Tensor& rows) override {
    ++calls;
    return real_.reduce_scatter(rows);
  }
  Wait all_gather_rows(const Tensor& rows) override {
    ++calls;
    return real_.all_gather_rows(rows);
  }
  std::shared_ptr<Collectives> subgroup(
      const std::vector<int>& ranks) override {
    auto& subgroup = subgroups_[ranks];
    if (!subgroup) {
      subgroup = std::make_shared<CollectiveCounter>(
          levin::Group(real_.subgroup(ranks)));
    }
    return subgroup;
  }

  int64_t calls = 0;

 private:
  Collectives& real_;
  Tensor last_sum_;
  std::map<std::vector<int>, std::shared_ptr<Collectives>> subgroups_;
};

}  // namespace worker
