#include <algorithm>
#include <map>
#include <ranges>

#include <ATen/ops/empty.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <levin/core/error.h>
#include <levin/core/tensors.h>
#include <levin/io/tensor_encoding.h>
#include <levin/io/weights_file.h>
#include <levin/models/layers.h>
#include <levin/support/modules.h>
#include <levin/support/name_patterns.h>
#include <levin/support/sparse.h>
#include <levin/support/text.h>
#include <levin/train/checkpoint/checkpoint_file.h>
#include <levin/train/checkpoint/saved_lengths.h>
#include <levin/train/weights.h>

namespace levin {
namespace {

/// Tells the names that a save or a load is about.
class NameFilter {
 public:
  NameFilter(const torch::nn::Module& module, const detail::Names& include,
             const detail::Names& exclude)
      : include_(include),
        exclude_(exclude),
        transient_(detail::transient_buffers_of(module)) {}

  bool keeps(const std::string& name) const {
    return (include_.empty() || detail::matches_any(name, include_)) &&
           !detail::matches_any(name, exclude_) &&
           std::ranges::count(transient_, name) == 0;
  }

  /// Throws if a pattern matches none of `names`.
  void check(const detail::Names& names, std::string_view caller) const {
    detail::check_patterns(include_, names, caller, "weight");
    detail::check_patterns(exclude_, names, caller, "weight");
  }

  NamedTensors apply(const NamedTensors& tensors) const {
    NamedTensors kept;
    for (const auto& item : tensors) {
      if (keeps(item.key())) {
        kept.insert(item.key(), item.value());
      }
    }
    return kept;
  }

 private:
  const detail::Names& include_;
  const detail::Names& exclude_;
  detail::Names transient_;
};

LoadWeightsReport compare(const NamedTensors& weights, const StateDict& saved) {
  LoadWeightsReport report;
  for (const auto& weight : weights) {
    if (!saved.contains(weight.key())) {
      report.missing.push_back(weight.key());
    } else if (saved.tensor(weight.key()).sizes() != weight->sizes()) {
      report.misshaped.push_back(weight.key());
    }
  }
  for (const auto& name : saved.names()) {
    if (!weights.contains(name)) {
      report.unexpected.push_back(name);
    }
  }
  return report;
}

/// DistributedDataParallel and torch.compile wrap a model, and so put a prefix
/// before each of its names. Returns the prefix that the file has on all its
/// tensors and the model on none.
std::string wrapper_prefix(const NamedTensors& weights,
                           const StateDict& saved) {
  const detail::Names saved_names = saved.names();
  const detail::Names own_names = weights.keys();
  for (const char* prefix :
       {"module._orig_mod.", "_orig_mod.module.", "module.", "_orig_mod."}) {
    const auto has_prefix = [&](const std::string& name) {
      return name.starts_with(prefix);
    };
    if (std::ranges::all_of(saved_names, has_prefix) &&
        std::ranges::none_of(own_names, has_prefix)) {
      return prefix;
    }
  }
  return "";
}

/// Returns the file's entries under the model's names, without Levin's training
/// state and PyTorch's extra state.
StateDict entries_for(const NamedTensors& weights,
                      const detail::SavedWeights& file,
                      const std::filesystem::path& path,
                      const std::string& given_prefix) {
  // An entry that is no tensor only has to appear in the report.
  StateDict all = detail::weights_in(file.tensors);
  for (const auto& other : file.others) {
    all.set(other.first, at::empty({0}));
  }

  const std::string prefix =
      given_prefix.empty() ? wrapper_prefix(weights, all) : given_prefix;
  for (const auto& name : weights.keys()) {
    if (const auto other = file.others.find(prefix + name);
        other != file.others.end()) {
      throw Error(fmt::format("{}: \"{}\" is {}, expected {}", path.string(),
                              other->first, other->second,
                              detail::describe(weights[name])));
    }
  }

  const StateDict unprefixed = all.under(prefix);
  if (!given_prefix.empty() && unprefixed.empty()) {
    throw Error(fmt::format("{}: no name starts with \"{}\". There are: {}",
                            path.string(), prefix,
                            detail::quoted_list(all.names())));
  }

  StateDict entries;
  for (const auto& name : unprefixed.names()) {
    if (!detail::is_extra_state(name) || weights.contains(name)) {
      entries.set(name, unprefixed.tensor(name));
    }
  }
  return entries;
}

/// Safetensors files hold tied weights under only one of their names. This adds
/// the other names that the model has for the same memory.
void add_tied_weights(const NamedTensors& weights, StateDict& saved) {
  std::multimap<const void*, std::string> by_address;
  for (const auto& weight : weights) {
    if (weight->has_storage() && saved.contains(weight.key())) {
      by_address.emplace(weight->const_data_ptr(), weight.key());
    }
  }

  for (const auto& weight : weights) {
    if (!weight->has_storage() || saved.contains(weight.key())) {
      continue;
    }
    const auto [first, last] = by_address.equal_range(weight->const_data_ptr());
    const auto twin = std::find_if(first, last, [&](const auto& other) {
      return weight->is_set_to(weights[other.second]);
    });
    if (twin != last) {
      saved.set(weight.key(), saved.tensor(twin->second));
    }
  }
}

/// This comes before the first copy, so that a failure changes no weight.
void convert_layouts(const NamedTensors& weights, StateDict& saved,
                     const std::filesystem::path& path) {
  for (const auto& weight : weights) {
    const std::string& name = weight.key();
    if (!saved.contains(name) ||
        saved.tensor(name).sizes() != weight->sizes()) {
      continue;
    }
    try {
      saved.set(name, detail::in_layout_of(weight.value(), saved.tensor(name)));
    } catch (const c10::Error& error) {
      throw Error(fmt::format("{}: cannot convert \"{}\" for the model: {}",
                              path.string(), name, message_of(error)));
    }
  }
}

}  // namespace

bool LoadWeightsReport::empty() const {
  return missing.empty() && unexpected.empty() && misshaped.empty();
}

StateDict detail::as_state_dict(const NamedTensors& tensors) {
  StateDict state;
  for (const auto& item : tensors) {
    state.set(item.key(), item.value());
  }
  return state;
}

std::vector<std::string> detail::differences(const NamedTensors& weights,
                                             const StateDict& saved) {
  const LoadWeightsReport report = compare(weights, saved);
  std::vector<std::string> lines;
  if (!report.missing.empty()) {
    lines.push_back("missing from the file: " + quoted_list(report.missing));
  }
  if (!report.unexpected.empty()) {
    lines.push_back("not in the model: " + quoted_list(report.unexpected));
  }
  constexpr size_t kMostShown = 10;
  for (const auto& name : report.misshaped | std::views::take(kMostShown)) {
    lines.push_back(fmt::format("\"{}\" is {} in the file, but {} in the model",
                                name, describe(saved.tensor(name)),
                                describe(weights[name])));
  }
  if (report.misshaped.size() > kMostShown) {
    lines.push_back(fmt::format("and {} more tensors have another shape",
                                report.misshaped.size() - kMostShown));
  }
  return lines;
}

void detail::assign_weights(const NamedTensors& weights,
                            const StateDict& saved) {
  for (const auto& weight : weights) {
    if (saved.contains(weight.key()) &&
        saved.tensor(weight.key()).sizes() == weight->sizes()) {
      saved.copy_to(weight.key(), weight.value());
    }
  }
}

void save_weights(const torch::nn::Module& module,
                  const std::filesystem::path& path) {
  save_weights(module, path, {});
}

void save_weights(const torch::nn::Module& module,
                  const std::filesystem::path& path,
                  const SaveWeightsOptions& options) {
  const NamedTensors all = detail::weights_of(module);
  const NameFilter filter(module, options.include, options.exclude);
  filter.check(all.keys(), "save_weights");
  const NamedTensors weights = filter.apply(all);

  // Python expects each tensor under its own name, so sparse ones become dense.
  StateDict dense;
  for (const auto& weight : weights) {
    dense.set(options.prefix + weight.key(), weight->detach().to_dense());
  }

  detail::Metadata metadata = {{"format", "pt"}};
  for (const auto& name : detail::resized_among(weights)) {
    metadata[fmt::format("{}{}/{}{}", detail::kStatePrefix,
                         detail::kResizedEntry, options.prefix, name)] = "1";
  }
  detail::write_safetensors(
      path, {.tensors = detail::encode_tensors(dense), .metadata = metadata});
}

LoadWeightsReport load_weights(torch::nn::Module& module,
                               const std::filesystem::path& path,
                               const LoadWeightsOptions& options) {
  const NamedTensors all = detail::weights_of(module);
  const NameFilter filter(module, options.include, options.exclude);
  const NamedTensors weights = filter.apply(all);

  detail::WeightsQuery query{.key = options.key};
  for (const auto& name : weights.keys()) {
    query.names.push_back(options.prefix + name);
  }
  const detail::SavedWeights file = detail::read_weights_file(path, query);
  StateDict entries = entries_for(weights, file, path, options.prefix);
  add_tied_weights(all, entries);

  detail::Names known = all.keys();
  StateDict saved;
  for (const auto& name : entries.names()) {
    known.push_back(name);
    if (filter.keeps(name)) {
      saved.set(name, entries.tensor(name));
    }
  }
  filter.check(known, "load_weights");

  const detail::SavedLengths lengths(
      weights, saved,
      file.tensors
          .under(fmt::format("{}{}/{}", detail::kStatePrefix,
                             detail::kResizedEntry, options.prefix))
          .names());
  LoadWeightsReport report = compare(lengths.stand_ins(), saved);
  if (options.strict && !report.empty()) {
    throw Error(fmt::format(
        "{}: does not fit the model:\n  {}", path.string(),
        fmt::join(detail::differences(lengths.stand_ins(), saved), "\n  ")));
  }
  convert_layouts(lengths.stand_ins(), saved, path);
  lengths.adopt();
  detail::assign_weights(weights, saved);
  return report;
}

}  // namespace levin
