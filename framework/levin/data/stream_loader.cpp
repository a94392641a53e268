#include <levin/data/sampler.h>
#include <levin/data/stream_loader.h>
#include <levin/support/random.h>

namespace levin {

StreamLoader::StreamLoader(std::function<NextBatch(const Pass&)> start,
                           std::optional<int64_t> batch_size)
    : start_(std::move(start)), batch_size_(batch_size) {}

NextBatch StreamLoader::open(const Pass& pass) const {
  // torch::data's samplers shuffle with the global generator. Seeding it for
  // this call makes their order the same on every rank and after a resume.
  const detail::RandomStateGuard keep_random_state;
  detail::reseed(detail::global_generator(),
                 detail::derive_seed(pass.seed, "stream",
                                     {pass.allow_shuffle ? pass.epoch : 0}));

  Pass whole = pass;
  whole.first_batch = 0;
  NextBatch next = start_(whole);
  for (int64_t skipped = 0; skipped < pass.first_batch; ++skipped) {
    if (!next()) {
      return [] { return std::nullopt; };
    }
  }
  return next;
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
