#include <ATen/Context.h>
#include <ATen/ops/scalar_tensor.h>
#include <fmt/format.h>

#include <levin/app/startup.h>
#include <levin/callbacks/builtin.h>
#include <levin/support/file.h>
#include <levin/support/random.h>

namespace levin::detail {
namespace {

/// A missing folder is no error, since every plugin was found without it. But
/// it may have held a plugin that was meant to replace a shipped one.
void warn_of_missing_plugin_paths(const RunConfig& config) {
  for (const auto& [path, place] : config.plugin_paths) {
    if (std::error_code ignored; !std::filesystem::exists(path, ignored)) {
      warn(fmt::format("{}: there is no folder or file \"{}\"", place.place(),
                       path.string()));
    }
  }
}

JoinedGroup join_ranks(const TrainerConfig& config,
                       std::optional<Group> own_group) {
  // NCCL chooses its algorithms by this setting when it connects.
  const ProcessSettingsGuard determinism(
      {.deterministic = config.deterministic});
  return join_group(config.launch_options(), std::move(own_group));
}

/// Without a seed in the config, the program's own torch::manual_seed decides.
/// All ranks take the seed of rank 0.
uint64_t seed_everything(const RunConfig& config, const Group& group,
                         at::Device device) {
  const uint64_t without_sign_bit = global_generator().current_seed() << 1 >> 1;
  const auto shared = at::scalar_tensor(
      config.seed.value_or(static_cast<int64_t>(without_sign_bit)), at::kLong);
  group.broadcast(shared);

  const auto seed = static_cast<uint64_t>(shared.item<int64_t>());
  const bool reseeds = config.seed || group.size() > 1;
  if (reseeds && OwnGenerators::current()) {
    OwnGenerators::current()->reseed_all(seed);
  } else if (reseeds) {
    at::manual_seed(seed);
    // That only seeds the kinds of device that are built into LibTorch.
    reseed(global_generator(device), seed);
  }
  if (config.json["seed"].type() == Options::Type::kAbsent) {
    config.json.get("seed", seed);  // records it as the default that was taken
  }
  return seed;
}

}  // namespace

RunConfig parse_config(const Options& config, const Registry& registry,
                       Driver driver) {
  return {config, with_builtin_callbacks(registry), driver};
}

Environment start_up(const Options& config, const Registry& registry,
                     std::optional<Group> own_group, Driver driver) {
  const RunConfig parsed = parse_config(config, registry, driver);
  reserve_standard_streams();
  const JoinedGroup joined = join_ranks(parsed.trainer, std::move(own_group));
  const Placement placement = parsed.trainer.placement(joined.gpu_rank);
  ProcessSettings process = parsed.trainer.process_settings();
  if (!process.threads) {
    process.threads = joined.threads;
  }
  if (joined.group.rank() == 0) {
    warn_of_missing_plugin_paths(parsed);
  }

  return {.config = parsed,
          .group = joined.group,
          .placement = placement,
          .process = process,
          .seed = seed_everything(parsed, joined.group, placement.device),
          .generators = OwnGenerators::current(),
          .add_callbacks = add_callbacks};
}

}  // namespace levin::detail
