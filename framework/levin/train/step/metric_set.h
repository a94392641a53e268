#pragma once

#include <string>
#include <vector>

#include <levin/loader/plugin_instance.h>
#include <levin/train/log/meter_set.h>

namespace levin::detail {

/// The config's metric plugins, for one loader of one stage.
class MetricSet {
 public:
  /// `stage` is "train", "val" or "test", and `suffix` goes after each name.
  MetricSet(const Options& specs, const Context& context, std::string stage,
            std::string suffix = "");

  /// A `weight` of 0 means that this rank has nothing for this batch.
  void update(const Batch& batch, const Step& step, double weight,
              MeterSet& book);

  /// The values over all ranks, as <stage>_<label>. Resets the metrics.
  Results take_epoch();

  void save(StateDict& state) const;
  void load(const StateDict& state) const;

 private:
  struct Member {
    PluginInstance instance;
    std::string name;
    bool on_step;
  };

  std::vector<Member> members_;
  Group group_;
  std::string suffix_;
};

}  // namespace levin::detail
