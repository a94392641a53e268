#include <algorithm>

#include <ATen/ceil_div.h>
#include <fmt/format.h>

#include <levin/core/error.h>
#include <levin/data/lane_shuffle.h>
#include <levin/data/prefetcher.h>
#include <levin/data/sharded_loader.h>
#include <levin/io/sharded_field.h>

namespace levin {
namespace {

using detail::Prefetcher;
using detail::ShardedField;
using detail::Slice;

/// Copies each of `rows` to its place in one lane of a window.
void deal_rows(const at::Tensor& rows, const at::Tensor& places,
               const at::Tensor& lane) {
  const size_t bytes = rows.nbytes() / rows.size(0);
  const size_t stride = lane.stride(0) * lane.itemsize();
  const auto* from = static_cast<const char*>(rows.const_data_ptr());
  auto* to = static_cast<char*>(lane.data_ptr());
  for (const int64_t place :
       std::span(places.const_data_ptr<int64_t>(), places.numel())) {
    std::copy_n(from, bytes, to + (place * stride));
    from += bytes;
  }
}

/// One shuffled pass. Each field of a window has a dimension for the batches,
/// and then one for this rank's lanes.
class ShuffledPass {
 public:
  struct Sizes {
    int64_t batch_size;
    int64_t batch_count;
    int64_t window;
  };

  ShuffledPass(std::span<const ShardedField> fields, const Sizes& sizes,
               const Pass& pass)
      : fields_(fields),
        sizes_(sizes),
        pass_(pass),
        samples_(fields.front().rows()),
        full_batches_(samples_ / sizes.batch_size),
        shuffle_(samples_, sizes.batch_size, sizes.window, pass),
        position_(pass.first_batch),
        windows_([this](int64_t window) { return read_window(window); },
                 {.first = window_of(position_),
                  .end = window_of(sizes.batch_count - 1) + 1,
                  .workers = 1,
                  .max_pending = 1}) {}

  std::optional<Batch> next() {
    if (position_ >= sizes_.batch_count) {
      return std::nullopt;
    }
    const Slice batches = batches_of(window_of(position_));
    if (!window_ || position_ == batches.start) {
      window_.reset();  // so that there are never three
      window_ = windows_.next();
    }

    Batch batch;
    for (const auto& [name, field] : window_->fields()) {
      batch.set(name, field[position_ - batches.start].clone());
    }
    ++position_;
    return batch;
  }

 private:
  /// A short last batch has fewer lanes, so it is a window of its own.
  int64_t window_of(int64_t batch) const {
    return batch < full_batches_ ? batch / sizes_.window
                                 : at::ceil_div(full_batches_, sizes_.window);
  }

  Slice batches_of(int64_t window) const {
    const int64_t first = window * sizes_.window;
    return first < full_batches_
               ? Slice{first, std::min(sizes_.window, full_batches_ - first)}
               : Slice{full_batches_, 1};
  }

  Batch read_window(int64_t number) const {
    const Slice batches = batches_of(number);
    const int64_t left = samples_ - (batches.start * sizes_.batch_size);
    const Slice lanes =
        detail::slice_for_rank(std::min(sizes_.batch_size, left), pass_);

    Batch window;
    for (const ShardedField& field : fields_) {
      window.set(field.name(), field.allocate({batches.length, lanes.length}));
    }
    for (int64_t i = 0; i < lanes.length; ++i) {
      const std::vector<Slice> runs = shuffle_.runs(lanes.start + i, batches);
      const at::Tensor places = shuffle_.places(lanes.start + i, batches);
      for (const ShardedField& field : fields_) {
        deal_rows(field.read(runs), places, window[field.name()].select(1, i));
      }
    }
    return window;
  }

  std::span<const ShardedField> fields_;
  Sizes sizes_;
  Pass pass_;
  int64_t samples_;
  int64_t full_batches_;
  detail::LaneShuffle shuffle_;

  int64_t position_;
  std::optional<Batch> window_;
  Prefetcher windows_;  // its thread uses the members above
};

}  // namespace

struct ShardedLoader::Data {
  std::vector<ShardedField> fields;
  ShardedLoaderOptions options;
  int64_t batch_count = 0;

  /// How many batches the shuffle buffer holds.
  int64_t window() const {
    double batch_bytes = 0;
    for (const ShardedField& field : fields) {
      batch_bytes += static_cast<double>(field.row_bytes()) *
                     static_cast<double>(options.batch_size);
    }
    const double batches = options.shuffle_buffer_mb * (1 << 20) / batch_bytes;
    return static_cast<int64_t>(
        std::max(1.0, std::min(batches, static_cast<double>(batch_count))));
  }

  Batch read_in_order(int64_t number, const Pass& pass) const {
    const Slice own = detail::slice_of_batch(fields.front().rows(),
                                             options.batch_size, number, pass);
    Batch batch;
    for (const ShardedField& field : fields) {
      batch.set(field.name(), field.read({&own, 1}));
    }
    return batch;
  }
};

ShardedLoader::ShardedLoader(const std::vector<Shards>& shards,
                             ShardedLoaderOptions options) {
  if (!(options.shuffle_buffer_mb > 0)) {
    throw Error(fmt::format("shuffle_buffer_mb: expected more than 0, found {}",
                            options.shuffle_buffer_mb));
  }
  Data data{.fields = detail::find_sharded_fields(shards), .options = options};
  data.batch_count = detail::count_batches(
      data.fields.front().rows(),
      {.batch_size = options.batch_size, .drop_last = options.drop_last});
  data_ = std::make_shared<const Data>(std::move(data));
}

NextBatch ShardedLoader::open(const Pass& pass) const {
  if (pass.first_batch >= data_->batch_count) {
    return [] { return std::nullopt; };
  }
  if (data_->options.shuffle && pass.allow_shuffle) {
    const ShuffledPass::Sizes sizes{.batch_size = data_->options.batch_size,
                                    .batch_count = data_->batch_count,
                                    .window = data_->window()};
    return std::bind_front(
        &ShuffledPass::next,
        std::make_shared<ShuffledPass>(data_->fields, sizes, pass));
  }

  return std::bind_front(&Prefetcher::next,
                         std::make_shared<Prefetcher>(
                             [this, pass](int64_t batch) {
                               return data_->read_in_order(batch, pass);
                             },
                             Prefetcher::Plan{.first = pass.first_batch,
                                              .end = data_->batch_count,
                                              .workers = 1,
                                              .max_pending = 4}));
}

std::optional<int64_t> ShardedLoader::size() const {
  return data_->batch_count;
}

std::optional<int64_t> ShardedLoader::batch_size() const {
  return data_->options.batch_size;
}

std::string ShardedLoader::describe_order() const {
  const ShardedField& field = data_->fields.front();
  return fmt::format(
      "{} samples {} from files whose names have the checksum {}", field.rows(),
      data_->options.shuffle
          ? fmt::format("shuffled in buffers of {} batches", data_->window())
          : "in order",
      field.checksum_of_names());
}

}  // namespace levin
