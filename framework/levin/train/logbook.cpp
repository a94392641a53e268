#include <algorithm>
#include <array>
#include <sstream>

#include <ATen/ops/empty.h>
#include <fmt/format.h>

#include <levin/core/error.h>
#include <levin/core/safetensors.h>
#include <levin/core/text.h>
#include <levin/train/logbook.h>

namespace levin::detail {
namespace {

constexpr std::string_view kStepSuffix = "_step";

// A saved entry is a row of its style and then its two tallies.
constexpr int64_t kSavedColumns = 10;

void check_name(std::string_view name) {
  const bool has_control = std::ranges::any_of(name, [](char letter) {
    return static_cast<unsigned char>(letter) < 0x20;
  });
  if (name.empty() || has_control || trimmed(name) != name) {
    throw Error(
        fmt::format("log({}): expected a name without control characters or "
                    "spaces at its ends",
                    json_string(name)));
  }
  if (name == "step" || name == "epoch") {
    throw Error(fmt::format(
        "log(\"{}\"): that is the name of a column that Levin writes", name));
  }
}

}  // namespace

size_t Logbook::find_or_add(std::string_view name, const LogStyle& style) {
  const auto found = positions_.find(name);
  if (found == positions_.end()) {
    check_name(name);
    entries_.push_back({.name = std::string(name), .style = style});
    return positions_[std::string(name)] = entries_.size() - 1;
  }

  Entry& entry = entries_[found->second];
  if (entry.style != style && !entry.epoch.empty()) {
    throw Error(
        fmt::format("log(\"{}\"): {}", name,
                    entry.style.is_builtin != style.is_builtin
                        ? "Levin logs this name itself, so choose another or "
                          "leave the call out"
                        : "this name was logged with other options before"));
  }
  entry.style = style;
  return found->second;
}

void Logbook::add(std::string_view name, Reading reading, const LogStyle& style,
                  std::optional<double> weight) {
  const size_t position = find_or_add(name, style);
  if (weight) {
    record(entries_[position], reading, *weight);
  } else {
    waiting_.emplace_back(position, std::move(reading));
  }
}

void Logbook::commit(double weight) {
  for (const auto& [position, reading] : waiting_) {
    record(entries_[position], reading, weight);
  }
  waiting_.clear();
}

void Logbook::record(Entry& entry, const Reading& reading, double weight) {
  entry.epoch.add(reading, weight, entry.style.reduce);
  if (entry.style.on_step) {
    entry.step.add(reading, weight, entry.style.reduce);
  }
  pooled_step_.reset();
}

void Logbook::begin_step() {
  for (auto& entry : entries_) {
    entry.step = {};
  }
  pooled_step_.reset();
}

std::string Logbook::step_name(const Entry& entry) const {
  const bool is_marked = entry.style.on_epoch || entry.style.is_builtin;
  return fmt::format("{}{}{}", entry.name, is_marked ? kStepSuffix : "",
                     suffix_);
}

std::optional<double> Logbook::step_value(std::string_view name) const {
  if (pooled_step_) {
    const auto value = pooled_step_->find(name);
    return value ? value
                 : pooled_step_->find(fmt::format("{}{}", name, kStepSuffix));
  }

  auto found = positions_.find(name);
  if (found == positions_.end() && name.ends_with(kStepSuffix)) {
    found = positions_.find(name.substr(0, name.size() - kStepSuffix.size()));
  }
  if (found == positions_.end() || entries_[found->second].step.empty()) {
    return std::nullopt;
  }
  const Entry& entry = entries_[found->second];
  return entry.step.result(entry.style.reduce);
}

std::vector<Logbook::Entry> Logbook::pooled_entries(const Group& group) const {
  if (group.size() == 1) {
    return entries_;
  }
  StateDict own;
  save(own);
  Logbook pooled(suffix_);
  for (const auto& state : gather_state(group, own)) {
    pooled.absorb(state);
  }
  return pooled.entries_;
}

const Results& Logbook::pool_step(const Group& group) {
  Results values;
  for (const auto& entry : pooled_entries(group)) {
    if (!entry.step.empty()) {
      values.set(step_name(entry), entry.step.result(entry.style.reduce));
    }
  }
  return pooled_step_.emplace(values);
}

void Logbook::defer_step(Logbook& other, std::string_view prefix) {
  for (auto& entry : entries_) {
    if (!entry.step.empty()) {
      const size_t position =
          other.find_or_add(fmt::format("{}{}", prefix, step_name(entry)),
                            {.reduce = entry.style.reduce});
      other.entries_[position].epoch = std::exchange(entry.step, {});
    }
  }
}

Logbook::Epoch Logbook::take_epoch(const Group& group) {
  Epoch values;
  for (const auto& entry : pooled_entries(group)) {
    if (entry.epoch.empty()) {
      continue;
    }
    const double value = entry.epoch.result(entry.style.reduce);
    const bool is_marked = entry.style.on_step && !entry.style.is_builtin;
    values.all.set(entry.name + suffix_, value);
    if (entry.style.on_epoch) {
      const auto name = entry.name + (is_marked ? "_epoch" : "") + suffix_;
      values.all.set(name, value);
      values.row.set(name, value);
    }
  }

  begin_step();
  for (auto& entry : entries_) {
    entry.epoch = {};
  }
  return values;
}

void Logbook::save(StateDict& state) const {
  std::string names;
  const auto table =
      at::empty({std::ssize(entries_), kSavedColumns}, at::kDouble);
  auto* next = table.data_ptr<double>();
  const auto put = [&](auto... values) {
    ((*next++ = static_cast<double>(values)), ...);
  };

  for (const auto& [name, style, step, epoch] : entries_) {
    names += name + '\n';
    put(style.on_step, style.on_epoch, style.reduce, style.is_builtin);
    for (const Tally& tally :
         {step.settled(style.reduce), epoch.settled(style.reduce)}) {
      put(tally.total, tally.weight, tally.count);
    }
  }
  state.set_text("names", names);
  state.set("tallies", table);
}

void Logbook::absorb(const StateDict& state) {
  std::istringstream names(state.text("names"));
  const auto table = state.tensor("tallies").reshape({-1, kSavedColumns});

  std::string name;
  for (int64_t i = 0; i < table.size(0) && std::getline(names, name); ++i) {
    const double* row = table.const_data_ptr<double>() + (i * kSavedColumns);
    const LogStyle style{.on_step = row[0] != 0,
                         .on_epoch = row[1] != 0,
                         .reduce = static_cast<Reduction>(row[2]),
                         .is_builtin = row[3] != 0};
    const auto tally_at = [](const double* cells) {
      return Tally{.total = cells[0],
                   .weight = cells[1],
                   .count = static_cast<int64_t>(cells[2])};
    };

    Entry& entry = entries_[find_or_add(name, style)];
    entry.step.merge(tally_at(row + 4), style.reduce);
    entry.epoch.merge(tally_at(row + 7), style.reduce);
  }
}

}  // namespace levin::detail
