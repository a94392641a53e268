#include <utility>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <levin/core/tensors.h>
#include <levin/optim/optimizer_parts.h>
#include <levin/support/text.h>
#include <levin/train/checkpoint/state_registry.h>
#include <levin/train/checkpoint/training_setup.h>
#include <levin/train/loop/progress.h>
#include <levin/train/weights.h>

namespace levin::detail {
namespace {

constexpr const char* kLoraScalesKey = "LoRA's alpha over rank";
constexpr const char* kOrderKey = "the data's order";

std::string bracketed(const Names& names) {
  return fmt::format("[{}]", fmt::join(names, ", "));
}

std::string plugin_list(const RunConfig& config, PluginKind kind) {
  Names entries;
  for (const PluginSpec& plugin : config.plugins) {
    if (plugin.kind == kind) {
      entries.push_back(plugin.label == plugin.name
                            ? plugin.name
                            : plugin.name + " as " + plugin.label);
    }
  }
  return bracketed(entries);
}

std::string change_text(std::string_view key, std::string_view before,
                        std::string_view now) {
  return fmt::format("{}: {} in the checkpoint, {} now", key, before, now);
}

std::string count_text(std::optional<int64_t> count) {
  return count ? std::to_string(*count) : "unknown";
}

/// Whether a tensor of the type `own` can hold every value of the type `saved`.
bool holds_exactly(at::ScalarType own, at::ScalarType saved) {
  const bool is_same_kind =
      at::isFloatingType(own) == at::isFloatingType(saved);
  return own == saved ||
         (is_same_kind && at::elementSize(own) > at::elementSize(saved));
}

/// Whether the saved state stays valid if this part of the setup changes.
bool may_change(const std::string& key, const Progress& saved) {
  if (key == "batches") {
    return !saved.is_epoch_open;
  }
  // The gradients of an open window are scaled for the losses that it began
  // with.
  if (key == "losses") {
    return saved.batches_in_window == 0;
  }
  return key == "regularizers" || key == "metrics" || key == "schedulers" ||
         key.ends_with("callbacks");
}

void warn_of_other_seed(const Checkpoint& checkpoint,
                        std::optional<int64_t> configured) {
  const int64_t saved = checkpoint.state.integer(kSeedEntry);
  if (configured && *configured != saved) {
    warn(fmt::format(
        "seed: {} in the checkpoint, {} now. Levin keeps using the seed that "
        "is in the checkpoint. To start anew, set trainer.resume to null",
        saved, *configured));
  }
}

void notice_other_world_size(const Checkpoint& checkpoint, int world_size) {
  const int64_t saved = StateRegistry::saved_world_size(checkpoint.state);
  if (saved != world_size) {
    notice(fmt::format(
        "the checkpoint was saved on {} ranks and goes on with {}, so random "
        "draws will differ. For the current epoch, metric plugins may miss a "
        "part, and a stream for each rank may skip or repeat samples",
        saved, world_size));
  }
}

Names weight_differences(const Checkpoint& checkpoint,
                         const NamedTensors& weights) {
  Names rounded;
  std::string types;
  for (const auto& weight : weights) {
    if (!checkpoint.weights.contains(weight.key())) {
      continue;
    }
    const auto saved = checkpoint.weights.tensor(weight.key()).scalar_type();
    if (!holds_exactly(weight->scalar_type(), saved)) {
      rounded.push_back(weight.key());
      types = fmt::format("{} in the file, but {} in the model",
                          type_name(saved), type_name(weight->scalar_type()));
    }
  }

  Names lines = differences(weights, checkpoint.weights);
  if (!rounded.empty()) {
    lines.push_back(
        fmt::format("would be rounded ({}): {}", types, quoted_list(rounded)));
  }
  return lines;
}

}  // namespace

TrainingSetup describe_setup(const RunConfig& config, torch::nn::Module& module,
                             std::span<const Optimizer> optimizers,
                             const std::vector<std::string>& added_callbacks,
                             const Loader* train) {
  Names optimizer_names;
  Names scheduler_names;
  for (const auto& optimizer : optimizers) {
    optimizer_names.push_back(fmt::format(
        "{} with {} group(s)", optimizer.name(), optimizer.group_count()));
    const auto& scheduler = optimizer.parts().scheduler;
    scheduler_names.push_back(scheduler ? scheduler->name() : "none");
  }

  TrainingSetup setup = {
      {"optimizers", bracketed(optimizer_names)},
      {"schedulers", bracketed(scheduler_names)},
      {"losses", plugin_list(config, PluginKind::kLoss)},
      {"regularizers", plugin_list(config, PluginKind::kRegularizer)},
      {"metrics", plugin_list(config, PluginKind::kMetric)},
      {"callbacks", plugin_list(config, PluginKind::kCallback)},
      {"added callbacks", bracketed(added_callbacks)},
      {"accumulate_grad_batches",
       std::to_string(config.trainer.accumulate_grad_batches)}};
  if (train != nullptr) {
    setup["batch_size"] = count_text(train->batch_size());
    setup["batches"] = count_text(train->size());
    setup[kOrderKey] = train->describe_order();
  }
  if (const std::string scales = lora_scales_of(module); !scales.empty()) {
    setup[kLoraScalesKey] = scales;
  }
  return setup;
}

Names model_differences(const Checkpoint& checkpoint,
                        const NamedTensors& weights,
                        torch::nn::Module& module) {
  Names lines = weight_differences(checkpoint, weights);
  const std::string now = lora_scales_of(module);
  const auto before = Options::parse(checkpoint.metadata.at(kSetupKey))
                          .get(kLoraScalesKey, now);
  if (!now.empty() && before != now) {
    lines.push_back(change_text(kLoraScalesKey, before, now));
  }
  return lines;
}

void check_resumable(const Checkpoint& checkpoint, const NamedTensors& weights,
                     const TrainingSetup& setup,
                     std::optional<int64_t> configured_seed,
                     const Group& group) {
  Names problems = weight_differences(checkpoint, weights);
  const Options saved = Options::parse(checkpoint.metadata.at(kSetupKey));
  Progress progress;
  progress.load(checkpoint.entry(kProgressEntry));

  for (const auto& [key, now] : setup) {
    const auto before = saved.get(key, now);
    if (before == now) {
      continue;
    }
    const std::string change = change_text(key, before, now);
    if (key == kOrderKey) {
      // It is no error, since a smaller buffer may be the only way to go on.
      if (progress.is_epoch_open && group.rank() == 0) {
        warn(change + ". The rest of this epoch may skip and repeat samples");
      }
    } else if (!may_change(key, progress)) {
      problems.push_back(change);
    } else if (group.rank() == 0) {
      warn(change);
    }
  }

  if (!problems.empty()) {
    throw Error(fmt::format(
        "{}: was saved by another run than this one:\n  {}\nTo start anew, set "
        "trainer.resume to null. To keep only the weights, use "
        "levin::load_weights",
        checkpoint.path.string(), fmt::join(problems, "\n  ")));
  }
  if (group.rank() == 0) {
    warn_of_other_seed(checkpoint, configured_seed);
    notice_other_world_size(checkpoint, group.size());
  }
}

}  // namespace levin::detail
