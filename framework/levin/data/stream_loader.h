#pragma once

#include <concepts>
#include <functional>
#include <memory>

#include <levin/core/api.h>
#include <levin/core/state_dict.h>
#include <levin/data/loader.h>

namespace levin {

/// Batches from a source whose length is not known, or that never ends.
class LEVIN_API StreamLoader : public Loader {
 public:
  /// `start` is called for each pass, and gives this rank's batches from the
  /// first one on. While it runs, LibTorch's global generator is seeded from
  /// the seed and the epoch. To resume, Levin draws and drops the batches that
  /// were already trained on. If `batch_size` is given, a resume checks that it
  /// has not changed.
  explicit StreamLoader(std::function<NextBatch(const Pass&)> start,
                        std::optional<int64_t> batch_size = std::nullopt);

  /// For a source that can seek, so that a resume replays nothing. Whenever it
  /// gives a batch, it notes in `position` where the next one starts. `start`
  /// goes on from that position, or from the first batch if it is empty.
  template <typename Start>
    requires(!std::invocable<Start&, const Pass&> &&  // as a std::bind would be
             std::invocable<Start&, const Pass&, StateDict& /*position*/>)
  explicit StreamLoader(Start start,
                        std::optional<int64_t> batch_size = std::nullopt)
      : start_(std::move(start)), can_seek_(true), batch_size_(batch_size) {}

  NextBatch open(const Pass& pass) const override;
  std::optional<int64_t> batch_size() const override { return batch_size_; }

 private:
  std::function<NextBatch(const Pass&, StateDict&)> start_;
  bool can_seek_;
  std::optional<int64_t> batch_size_;
};

namespace detail {

/// This rank's rows of a whole batch.
LEVIN_API Batch rows_for_rank(const Batch& batch, const Pass& pass);

/// Turns a stacked torch::data::Example into the fields "x" and "y".
struct ExampleToBatch {
  template <typename Example>
  Batch operator()(const Example& example) const {
    return {{"x", example.data}, {"y", example.target}};
  }
};

}  // namespace detail

/// Adapts what torch::data::make_data_loader returns. By default its stacked
/// examples become the fields "x" and "y". Each rank reads every batch and
/// keeps its slice.
template <typename TorchLoader, typename ToBatch = detail::ExampleToBatch>
StreamLoader from_torch_loader(std::unique_ptr<TorchLoader> loader,
                               ToBatch to_batch = {}) {
  using Iterator = decltype(loader->begin());
  struct Source {
    std::unique_ptr<TorchLoader> loader;
    std::optional<Iterator> position;
  };
  auto source = std::make_shared<Source>(Source{std::move(loader), {}});

  const auto start = [source, to_batch](const Pass& pass) -> NextBatch {
    // A torch loader with workers refuses to start over until it is drained.
    auto& position = source->position;
    while (position && source->loader->options().workers > 0 &&
           *position != source->loader->end()) {
      ++*position;
    }
    position.emplace(source->loader->begin());

    return [source, to_batch, pass,
            has_started = false]() mutable -> std::optional<Batch> {
      Iterator& at = *source->position;
      if (std::exchange(has_started, true) && at != source->loader->end()) {
        ++at;
      }
      if (at == source->loader->end()) {
        return std::nullopt;
      }
      return detail::rows_for_rank(to_batch(*at), pass);
    };
  };
  return StreamLoader(
      start, static_cast<int64_t>(source->loader->options().batch_size));
}

}  // namespace levin
