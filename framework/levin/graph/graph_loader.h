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

  /// For each attribute NAME listed here, a batch gets a field NAME_batch that
  /// says which graph each row belongs to.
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
