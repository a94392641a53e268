#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include <levin/core/api.h>
#include <levin/data/loader.h>
#include <levin/graph/collate.h>

namespace levin {

struct GraphLoaderOptions {
  /// These three are as in LoaderOptions.
  int64_t batch_size = 1;
  bool shuffle = false;
  bool drop_last = false;

  /// Attributes that get a field NAME_batch, with each row's graph.
  std::vector<std::string> follow_batch{};

  /// Attributes to leave out.
  std::vector<std::string> exclude_keys{};
};

/// Batches of graphs as collate() makes them, without padding. Their masks are
/// all true, so a model for fixed-size batches takes these too.
class LEVIN_API GraphLoader : public Loader {
 public:
  explicit GraphLoader(GraphDataset dataset,
                       const GraphLoaderOptions& options = {});

  NextBatch open(const Pass& pass) const override;
  std::optional<int64_t> size() const override;
  std::optional<int64_t> batch_size() const override;

 private:
  GraphDataset dataset_;
  LoaderOptions options_;
  detail::FieldChoice fields_;
  int64_t batch_count_;
};

}  // namespace levin
