#include <chrono>

#include <fmt/format.h>

#include <levin/core/error.h>
#include <levin/data/batch_sampler.h>
#include <levin/data/stream_loader.h>
#include <levin/data/stream_position.h>
#include <levin/runtime/signals.h>
#include <levin/support/random.h>

namespace levin {
namespace {

using Start = std::function<NextBatch(const Pass&, StateDict&)>;
using Mark = detail::StreamPosition::Mark;

/// Starts a stream at a mark. After each batch, it moves the pass's position.
NextBatch started(const Start& start, const Pass& pass, const Mark& from) {
  struct Stream {
    Mark mark;
    NextBatch next;  // it may refer to the mark
  };
  const auto stream = std::make_shared<Stream>(Stream{from, nullptr});
  Pass own = pass;
  own.first_batch = from.batches;
  own.position = nullptr;
  stream->next = start(own, stream->mark.notes);

  return [stream, position = pass.position] {
    auto batch = stream->next ? stream->next() : std::nullopt;
    if (batch && position != nullptr) {
      ++stream->mark.batches;
      position->set(stream->mark);
    }
    return batch;
  };
}

/// Starts a stream and skips to the pass's first batch. Returns null if
/// `gives_up` says so on the way.
NextBatch replayed(const Start& start, const Pass& pass, const Mark& from,
                   bool (*gives_up)()) {
  // torch::data's samplers shuffle with the global generator. Seeding it for
  // this call makes their order the same on every rank and after a resume.
  const detail::RandomStateGuard keep_random_state;
  detail::reseed(detail::global_generator(),
                 detail::derive_seed(pass.seed, "stream",
                                     {pass.allow_shuffle ? pass.epoch : 0}));

  NextBatch next = started(start, pass, from);

  constexpr std::chrono::seconds kBetweenNotices(2);
  auto last_notice = std::chrono::steady_clock::now();
  for (int64_t skipped = from.batches; skipped < pass.first_batch; ++skipped) {
    if (gives_up()) {
      return nullptr;
    }
    if (!next()) {
      return [] { return std::nullopt; };
    }
    const auto now = std::chrono::steady_clock::now();
    if (pass.rank == 0 && now - last_notice >= kBetweenNotices) {
      last_notice = now;
      detail::notice(fmt::format("replaying the stream: batch {} of {}",
                                 skipped + 1, pass.first_batch));
    }
  }
  return next;
}

}  // namespace

StreamLoader::StreamLoader(std::function<NextBatch(const Pass&)> start,
                           std::optional<int64_t> batch_size)
    : start_([start = std::move(start)](const Pass& pass, StateDict&) {
        return start(pass);
      }),
      can_seek_(false),
      batch_size_(batch_size) {}

NextBatch StreamLoader::open(const Pass& pass) const {
  Pass own = pass;
  own.position = can_seek_ ? pass.position : nullptr;
  const Mark from = own.position != nullptr ? own.position->open(own) : Mark();

  NextBatch next = replayed(
      start_, own, from, [] { return detail::SignalWatch::received() != 0; });
  if (next) {
    return next;
  }

  // A fit stops now. Whoever asks for a batch all the same gets the right one.
  return [start = start_, own, from, next]() mutable {
    if (!next) {
      next = replayed(start, own, from, [] { return false; });
    }
    return next();
  };
}

Batch detail::rows_for_rank(const Batch& batch, const Pass& pass) {
  if (pass.world_size == 1) {
    return batch;
  }
  const Slice own = slice_for_rank(batch.size(), pass);
  Batch rows;
  for (const auto& [name, tensor] : batch.fields()) {
    rows.set(name, tensor.slice(0, own.start, own.start + own.length));
  }
  return rows;
}

}  // namespace levin
