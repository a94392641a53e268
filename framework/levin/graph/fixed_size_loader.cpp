#include <atomic>
#include <numeric>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <levin/core/error.h>
#include <levin/data/batch_sampler.h>
#include <levin/graph/fixed_size_loader.h>
#include <levin/graph/packing.h>
#include <levin/graph/trim.h>
#include <levin/support/random.h>
#include <levin/support/text.h>

namespace levin {
namespace {

FixedSizeOptions chosen_sizes(const GraphDataset& dataset,
                              const FixedSizeLoaderOptions& options) {
  if (!options.fixed_size_options) {
    return FixedSizeOptions::from_dataset(dataset,
                                          options.batch_size.value_or(2));
  }
  const int64_t num_graphs = options.fixed_size_options->num_graphs;
  if (options.batch_size.value_or(num_graphs) != num_graphs) {
    throw Error(fmt::format(
        "FixedSizeLoader: batch_size is {}, but num_graphs is {}. Both count "
        "the pad graph, so leave batch_size out or make them equal",
        *options.batch_size, num_graphs));
  }
  return *options.fixed_size_options;
}

/// The rows of all node types, or of all edge types.
int64_t total_at_level(const detail::GraphStore& graphs, bool of_edges) {
  int64_t total = 0;
  for (const auto& part : graphs.parts) {
    total += part.is_edges == of_edges ? part.total() : 0;
  }
  return total;
}

detail::Ids totals_of(const detail::GraphStore& store, const detail::Ids& ids) {
  detail::Ids totals(store.parts.size());
  for (size_t i = 0; i < totals.size(); ++i) {
    for (const int64_t graph : ids) {
      totals[i] += store.parts[i].count(graph);
    }
  }
  return totals;
}

}  // namespace

struct FixedSizeLoader::Data {
  Data(GraphDataset graphs, const FixedSizeLoaderOptions& options)
      : dataset(std::move(graphs)),
        options(options),
        capacity(chosen_sizes(dataset, options), dataset.store()),
        fields{.follow_batch = options.follow_batch,
               .exclude_keys = options.exclude_keys} {}

  bool packs() const {
    return options.fixed_size_strategy == FixedSizeStrategy::kStreamPack;
  }

  bool may_trim(const detail::GraphPart& part) const {
    using enum OverSizeStrategy;
    const auto strategy = options.over_size_strategy;
    return strategy == kTrimNodesAndEdges ||
           strategy == (part.is_edges ? kTrimEdges : kTrimNodes);
  }

  [[noreturn]] void fail_over_size(const detail::Ids& graphs, size_t part,
                                   int64_t count) const {
    throw Error(fmt::format(
        "FixedSizeLoader: {} {}. Raise it, or choose {}an over_size_strategy "
        "that skips or trims {}",
        graphs.size() == 1 ? fmt::format("graph {} has", graphs.front())
                           : fmt::format("the graphs {} have",
                                         detail::abridged(fmt::format(
                                             "{}", fmt::join(graphs, ", ")))),
        capacity.describe_overflow(dataset.store(), part, count),
        graphs.size() == 1 ? "" : "stream packing, or ",
        dataset.store().parts[part].level()));
  }

  /// Reports an oversized graph at construction, rather than somewhere in the
  /// first epoch.
  void check_each_graph_fits() const {
    const auto& store = dataset.store();
    for (int64_t graph = 0; graph < store.size; ++graph) {
      const auto counts = detail::counts_of(store, graph);
      if (const auto part = capacity.overflow(store, counts)) {
        fail_over_size({graph}, *part, counts[*part]);
      }
    }
  }

  detail::PackingPlan plan(Pass pass) const {
    pass.rank = 0;
    pass.world_size = 1;
    const LoaderOptions all_at_once{
        .batch_size = std::max<int64_t>(dataset.size(), 1),
        .shuffle = options.shuffle};
    const detail::BatchSampler sampler(dataset.size(), all_at_once, pass);
    return plan_packing(dataset.store(), capacity, options,
                        detail::ids_of(sampler.indices(0)));
  }

  /// Trims the graphs until they fit. It runs before the batch is split over
  /// the ranks, so the result does not depend on their number.
  void make_fit(detail::GraphStore& graphs, const detail::Ids& ids,
                const Pass& pass, int64_t batch) const {
    std::optional<at::Generator> generator;
    while (const auto index = capacity.overflow(graphs, graphs.totals())) {
      const auto& part = graphs.parts[*index];
      if (!may_trim(part)) {
        fail_over_size(ids, *index, part.total());
      }
      if (!generator) {
        generator = detail::make_generator(
            detail::derive_seed(pass.seed, "trim", {pass.epoch, batch}));
      }
      const int64_t pad_node = part.is_edges ? 0 : 1;
      trim_part(graphs, *index, capacity.rows[*index] - pad_node, *generator);
    }
  }

  /// This rank's graphs. Unless some are trimmed, it copies no others.
  detail::GraphStore slice_of(const detail::Ids& ids, const Pass& pass,
                              int64_t batch) {
    const detail::GraphStore& store = dataset.store();
    const auto slice = detail::slice_for_rank(std::ssize(ids), pass);
    if (!capacity.overflow(store, totals_of(store, ids))) {
      return store.select(std::span(ids).subspan(slice.start, slice.length));
    }

    auto graphs = store.select(ids);
    make_fit(graphs, ids, pass, batch);
    warn_once(pass, "trims graphs that do not fit");
    detail::Ids own(slice.length);
    std::iota(own.begin(), own.end(), slice.start);
    return graphs.select(own);
  }

  Batch load(const detail::Ids& ids, const Pass& pass, int64_t batch,
             const detail::Capacity& of_rank) {
    const detail::GraphStore graphs = slice_of(ids, pass, batch);
    const bool fits = !of_rank.overflow(graphs, graphs.totals());
    return batch_of(graphs, fits ? &of_rank : &capacity, fields);
  }

  void warn_once(const Pass& pass, std::string_view what) {
    if (pass.rank == 0 && !has_warned.exchange(true)) {
      detail::warn(fmt::format(
          "a FixedSizeLoader {}. Its report() has the counts for any epoch",
          what));
    }
  }

  GraphDataset dataset;
  FixedSizeLoaderOptions options;
  detail::Capacity capacity;
  detail::FieldChoice fields;
  std::optional<int64_t> batch_count;
  std::atomic<bool> has_warned = false;
};

FixedSizeLoader::FixedSizeLoader(GraphDataset dataset,
                                 const FixedSizeLoaderOptions& options)
    : data_(std::make_shared<Data>(std::move(dataset), options)) {
  if (options.drop_last && data_->packs()) {
    throw Error(
        "FixedSizeLoader: drop_last has no meaning for stream packing, where "
        "any batch may be short");
  }
  data_->fields.check(data_->dataset.store());
  if (options.over_size_strategy == OverSizeStrategy::kError) {
    data_->check_each_graph_fits();
  }
  if (!(data_->packs() && options.shuffle)) {
    data_->batch_count = std::ssize(data_->plan({}).batches);
  }
}

NextBatch FixedSizeLoader::open(const Pass& pass) const {
  auto plan = data_->plan(pass);
  if (plan.skipped > 0) {
    data_->warn_once(pass,
                     fmt::format("skips {} of {} graphs, which do not fit",
                                 plan.skipped, data_->dataset.size()));
  }
  return [data = data_, batches = std::move(plan.batches), pass,
          of_rank = data_->capacity.for_one_of(pass.world_size,
                                               data_->dataset.store()),
          next = pass.first_batch]() mutable -> std::optional<Batch> {
    if (next >= std::ssize(batches)) {
      return std::nullopt;
    }
    const int64_t batch = next++;
    return data->load(batches[batch], pass, batch, of_rank);
  };
}

std::optional<int64_t> FixedSizeLoader::size() const {
  return data_->batch_count;
}

std::optional<int64_t> FixedSizeLoader::batch_size() const {
  if (data_->packs()) {
    return std::nullopt;
  }
  return fixed_size_options().num_graphs - 1;
}

const FixedSizeOptions& FixedSizeLoader::fixed_size_options() const {
  return data_->capacity.options;
}

PaddingReport FixedSizeLoader::report(const Pass& pass) const {
  const auto plan = data_->plan(pass);
  PaddingReport report{.batches = std::ssize(plan.batches),
                       .skipped_graphs = plan.skipped};
  const auto batches = static_cast<double>(report.batches);

  for (int64_t batch = 0; batch < report.batches; ++batch) {
    const auto& ids = plan.batches[batch];
    auto graphs = data_->dataset.store().select(ids);
    report.graphs += graphs.size;
    report.trimmed_nodes += total_at_level(graphs, /*of_edges=*/false);
    report.trimmed_edges += total_at_level(graphs, /*of_edges=*/true);
    data_->make_fit(graphs, ids, pass, batch);
    report.trimmed_nodes -= total_at_level(graphs, /*of_edges=*/false);
    report.trimmed_edges -= total_at_level(graphs, /*of_edges=*/true);

    const Padding own = padding_of(batch_of(graphs, &data_->capacity, {}));
    report.padding.nodes += own.nodes / batches;
    report.padding.edges += own.edges / batches;
    report.padding.graphs += own.graphs / batches;
  }
  return report;
}

}  // namespace levin
