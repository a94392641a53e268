#pragma once

#include <functional>
#include <future>
#include <optional>

#include <c10/core/thread_pool.h>

#include <levin/distributed/c10d/backends.h>

namespace levin::detail {

/// Reduce-scatter and all-gather as messages straight to each rank. Gloo's own
/// reduce-scatter is a whole all-reduce, and its all-gather copies the result
/// twice.
///
/// A thread does one table after the other, so that the memory for what arrives
/// is that of one table, however many are under way.
class DirectExchange {
 public:
  /// `gloo` must outlive it.
  explicit DirectExchange(c10d::Backend& gloo);

  /// These work in place on a CPU tensor that has a row for each rank.
  std::shared_future<void> reduce_scatter(const at::Tensor& rows);
  std::shared_future<void> all_gather_rows(const at::Tensor& rows);

 private:
  using Work = void (DirectExchange::*)(const at::Tensor& rows);
  std::shared_future<void> start(Work work, const at::Tensor& rows);

  void sum_own_row(const at::Tensor& rows);
  void fill_other_rows(const at::Tensor& rows);

  /// Sends a tensor to each other rank, and takes one from each.
  using TensorFor = c10::function_ref<at::Tensor(int rank)>;
  void exchange(TensorFor outgoing, TensorFor incoming);

  c10d::Backend& gloo_;
  at::Tensor arrived_;                     // bytes, kept for the next table
  std::optional<c10::ThreadPool> thread_;  // last, so that it ends first
};

}  // namespace levin::detail
