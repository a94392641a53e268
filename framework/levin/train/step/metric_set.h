#pragma once

#include <string>
#include <vector>

#include <levin/config/run_config.h>
#include <levin/loader/plugin_instance.h>
#include <levin/plugin/metric_extensions.h>

namespace levin::detail {

/// The config's metric plugins, for one loader of one stage.
class MetricSet {
 public:
  struct Epoch {
    Results values;

    /// The results that have too many cells for each to get a name.
    NamedTensors tables;
  };

  /// `stage` is "train", "val" or "test", and `suffix` goes after each name.
  MetricSet(const std::vector<MetricConfig>& metrics, const Context& context,
            std::string stage, std::string suffix = "");

  bool empty() const { return members_.empty(); }

  /// Returns the batch's values of the metrics that have "on_step". A `weight`
  /// of 0 means that this rank has no data for the batch.
  Scalars update(const Batch& batch, const Step& step, double weight);

  /// Returns the values over all ranks as <stage>_<label>, and resets them.
  Epoch take_epoch();

  void save(StateDict& state) const;
  void load(const StateDict& state) const;

 private:
  struct Member {
    PluginInstance instance;
    std::string name;
    bool on_step;

    /// The plugin's extensions, or null.
    MergeableMetric* mergeable = nullptr;
    MaskAwareMetric* mask_aware = nullptr;
  };

  /// Each rank's states of the mergeable metrics, from one all-gather. A state
  /// is named by its metric's place among the members.
  std::vector<StateDict> gather_states() const;

  std::vector<Member> members_;
  Group group_;
  std::string suffix_;
};

}  // namespace levin::detail
