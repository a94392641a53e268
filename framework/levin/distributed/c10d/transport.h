#pragma once

#include <functional>
#include <map>

#include <levin/distributed/c10d/abort_channel.h>
#include <levin/distributed/c10d/backends.h>
#include <levin/distributed/c10d/direct_exchange.h>
#include <levin/distributed/collectives.h>

namespace levin::detail {

/// A Group's collectives on c10d. The first failure closes all connections,
/// those of subgroups too, so that it spreads to every rank at once.
class C10dCollectives final : public Collectives {
 public:
  /// Subgroups meet in `store`, which may be null.
  C10dCollectives(Backends backends, StorePtr store,
                  std::function<void()> on_failure = {});
  ~C10dCollectives() override;

  int rank() const override { return backends_.cpu->getRank(); }
  int size() const override { return backends_.cpu->getSize(); }

  Wait all_reduce(const at::Tensor& tensor, Reduction reduction) override;
  void broadcast(const at::Tensor& tensor, int root) override;
  at::Tensor all_gather(const at::Tensor& tensor) override;
  Wait reduce_scatter(const at::Tensor& rows) override;
  Wait all_gather_rows(const at::Tensor& rows) override;
  std::shared_ptr<Collectives> subgroup(const std::vector<int>& ranks) override;
  void abandon(std::string_view reason) override;

 private:
  c10d::Backend& backend_for(const at::Tensor& tensor);
  c10d::Backend& backend_after_barrier(const at::Tensor& tensor);

  bool travels_over_gloo(const at::Tensor& tensor);

  /// The result keeps `rows` alive.
  Wait waiting_for(std::shared_future<void> done, const at::Tensor& rows);
  void wait_for(c10d::Work& work);
  [[noreturn]] void fail(const std::string& cause);
  void close(const std::string& failure, bool tells_others);

  AbortChannel
      abort_channel_;  // first, so that it is the last to hold the back end
  Backends backends_;
  StorePtr store_;
  std::function<void()> on_failure_;
  std::map<std::vector<int>, std::shared_ptr<C10dCollectives>> subgroups_;
  std::string failure_;
  bool has_warned_of_gloo_ = false;
  DirectExchange direct_;
};

}  // namespace levin::detail
