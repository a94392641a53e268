#include <algorithm>
#include <array>
#include <sstream>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <levin/core/error.h>
#include <levin/core/tensors.h>
#include <levin/distributed/fingerprint.h>
#include <levin/support/random.h>
#include <levin/support/text.h>

namespace levin::detail {
namespace {

// The trainer's keys that may differ between ranks.
constexpr std::array<std::string_view, 11> kLocalKeys = {"accelerator",
                                                         "channels_last",
                                                         "default_root_dir",
                                                         "detect_anomaly",
                                                         "devices",
                                                         "enable_model_summary",
                                                         "enable_progress_bar",
                                                         "matmul",
                                                         "resume",
                                                         "threads",
                                                         "timeout"};

std::string on_one_line(const Options& value) {
  std::istringstream words(value.has_value() ? value.to_json() : "null");
  return fmt::format("{}",
                     fmt::join(std::istream_iterator<std::string>(words),
                               std::istream_iterator<std::string>(), " "));
}

/// A line for each thing that must be the same on all ranks.
std::string fingerprint(std::string_view call, const Options& config,
                        const NamedTensors& weights) {
  std::string lines = fmt::format("a call of {}\n", call);
  for (const auto& weight : weights) {
    lines += fmt::format(
        "the {}tensor {}: {} on {}{}\n",
        weight->requires_grad() ? "trainable " : "", weight.key(),
        describe(weight.value()), c10::DeviceTypeName(weight->device().type()),
        weight->layout() != at::kStrided || weight->is_contiguous()
            ? ""
            : fmt::format(" with strides {}", weight->strides()));
  }

  // Only the names are compared, because options such as a metric's
  // process_group may differ.
  for (const char* list : {"metrics", "callbacks"}) {
    Names names;
    for (const auto& spec : config[list].items()) {
      names.push_back(spec.get<std::string>("name"));
    }
    lines += fmt::format("{}: [{}]\n", list, fmt::join(names, ", "));
  }
  for (const char* key :
       {"losses", "regularizers", "optimizer", "optimizers", "lr_scheduler"}) {
    lines += fmt::format("{}: {}\n", key, on_one_line(config[key]));
  }

  const Options trainer = Options::parse(config["trainer"].to_json());
  Names keys = trainer.keys();
  std::ranges::sort(keys);
  for (const auto& key : keys) {
    if (std::ranges::count(kLocalKeys, key) == 0) {
      lines += fmt::format("trainer.{}: {}\n", key, on_one_line(trainer[key]));
    }
  }
  return lines;
}

/// The first lines of `own` that `other` lacks.
std::string extra_lines(int64_t rank, const std::string& own,
                        const std::string& other) {
  constexpr int kMostLines = 5;
  const std::string others_lines = "\n" + other;
  std::string found;
  std::istringstream lines(own);
  int count = 0;
  for (std::string line; count < kMostLines && std::getline(lines, line);) {
    if (others_lines.find("\n" + line + "\n") == std::string::npos) {
      found += fmt::format("\n  only rank {} has {}", rank, line);
      ++count;
    }
  }
  return found;
}

}  // namespace

void check_ranks_match(const Group& group, std::string_view call,
                       const Options& config, const NamedTensors& weights) {
  if (group.size() == 1) {
    return;
  }
  const std::string own = fingerprint(call, config, weights);
  const auto digests = group.all_gather(std::to_string(derive_seed(0, own)));
  const auto odd = std::ranges::find_if(
      digests, [&](const auto& digest) { return digest != digests.front(); });
  if (odd == digests.end()) {
    return;
  }

  const int64_t rank = odd - digests.begin();
  const auto all =
      group.all_gather(group.rank() == 0 || group.rank() == rank ? own : "");
  const std::string differences =
      extra_lines(0, all[0], all[rank]) + extra_lines(rank, all[rank], all[0]);
  throw Error(fmt::format(
      "ranks 0 and {} differ, but all must train the same model in the same "
      "way:{}",
      rank,
      differences.empty() ? " they register their tensors in another order"
                          : differences));
}

}  // namespace levin::detail
