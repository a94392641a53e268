#include <algorithm>
#include <array>
#include <sstream>

#include <ATen/ops/empty.h>
#include <fmt/format.h>

#include <levin/core/error.h>
#include <levin/distributed/state_transfer.h>
#include <levin/support/text.h>
#include <levin/train/log/meter_set.h>

namespace levin::detail {
namespace {

constexpr std::string_view kStepSuffix = "_step";

// It stands between a name and its part, and sorts before any letter of a name.
constexpr char kPartMark = '\x1f';

// A saved entry is a row of its style and then its two meters.
constexpr int64_t kSavedColumns = 10;

// It bounds the memory of a long epoch that writes no row.
constexpr size_t kMostUnread = 4096;

}  // namespace

void check_log_name(std::string_view name) {
  const bool has_control = std::ranges::any_of(name, [](char letter) {
    return static_cast<unsigned char>(letter) < 0x20;
  });
  if (name.empty() || has_control || trimmed(name) != name) {
    throw Error(
        fmt::format("log({:?}): expected a name without control characters or "
                    "spaces at its ends",
                    name));
  }
  if (name == "step" || name == "epoch") {
    throw Error(fmt::format(
        "log(\"{}\"): that is the name of a column that Levin writes", name));
  }
}

size_t MeterSet::find_or_add(std::string_view name, const LogStyle& style) {
  const auto found = positions_.find(name);
  if (found == positions_.end()) {
    check_log_name(style.is_builtin ? name.substr(0, name.find(kPartMark))
                                    : name);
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

void MeterSet::add(std::string_view name, LoggedValue logged,
                   const LogStyle& style, std::optional<double> weight) {
  const size_t position = find_or_add(name, style);
  if (weight) {
    record(entries_[position], logged, {.number = *weight});
  } else {
    waiting_.emplace_back(position, std::move(logged));
  }
}

void MeterSet::add_counted(std::string_view name, std::string_view part,
                           const LoggedValue& mean, const LogStyle& style,
                           const LoggedValue& count) {
  // The name itself is taken too, so that nothing else is logged under it.
  size_t position = find_or_add(name, style);
  if (!part.empty()) {
    position = find_or_add(fmt::format("{}{}{}", name, kPartMark, part), style);
  }
  record(entries_[position], mean, count);
}

void MeterSet::add_step_metrics(const Scalars& values, double weight) {
  for (const auto& [name, value] : values) {
    add(name, LoggedValue::of(value),
        {.on_step = true, .on_epoch = false, .is_builtin = true}, weight);
  }
}

void MeterSet::commit(double weight) {
  for (const auto& [position, logged] : waiting_) {
    record(entries_[position], logged, {.number = weight});
  }
  waiting_.clear();
}

void MeterSet::record(Entry& entry, const LoggedValue& logged,
                      const LoggedValue& weight) {
  entry.epoch.add(logged, weight, entry.style.reduce);
  if (entry.style.on_step) {
    entry.step.add(logged, weight, entry.style.reduce);
  }
  reduced_step_.reset();

  if (entry.epoch.unread.size() >= kMostUnread) {
    read_back(entries_);
  }
}

void MeterSet::read_back(std::vector<Entry>& entries) {
  std::vector<std::pair<Meter*, Reduction>> meters;
  for (Entry& entry : entries) {
    meters.emplace_back(&entry.step, entry.style.reduce);
    meters.emplace_back(&entry.epoch, entry.style.reduce);
  }
  detail::read_back(meters);
}

void MeterSet::begin_step() {
  for (auto& entry : entries_) {
    entry.step = {};
  }
  reduced_step_.reset();
}

void MeterSet::mark() {
  // record() must not reach its limit before the next mark.
  if (std::ranges::any_of(entries_, [](const Entry& entry) {
        return entry.epoch.unread.size() >= kMostUnread / 2;
      })) {
    read_back(entries_);
  }

  marks_.clear();
  for (const auto& [name, style, step, epoch] : entries_) {
    marks_.push_back({.step = step,
                      .epoch = {epoch.total, epoch.weight, epoch.count},
                      .unread = epoch.unread.size()});
  }
}

void MeterSet::return_to_mark() {
  for (; entries_.size() > marks_.size(); entries_.pop_back()) {
    positions_.erase(entries_.back().name);
  }
  for (size_t i = 0; i < entries_.size(); ++i) {
    Entry& entry = entries_[i];
    auto unread = std::move(entry.epoch.unread);
    unread.resize(marks_[i].unread);
    entry.step = marks_[i].step;
    entry.epoch = marks_[i].epoch;
    entry.epoch.unread = std::move(unread);
  }
  waiting_.clear();
  reduced_step_.reset();
}

std::string MeterSet::step_name(std::string_view name,
                                const LogStyle& style) const {
  const bool is_marked = style.on_epoch || style.is_builtin;
  return fmt::format("{}{}{}", name, is_marked ? kStepSuffix : "", suffix_);
}

std::optional<double> MeterSet::step_value(std::string_view name) const {
  if (reduced_step_) {
    const auto value = reduced_step_->find(name);
    return value ? value
                 : reduced_step_->find(fmt::format("{}{}", name, kStepSuffix));
  }

  auto found = positions_.find(name);
  if (found == positions_.end() && name.ends_with(kStepSuffix)) {
    found = positions_.find(name.substr(0, name.size() - kStepSuffix.size()));
  }
  if (found == positions_.end()) {
    return std::nullopt;
  }

  // A name's parts follow it.
  std::optional<double> sum;
  do {
    if (const Entry& entry = entries_[found->second]; !entry.step.empty()) {
      const double value = entry.step.result(entry.style.reduce);
      sum = sum ? *sum + value : value;
    }
    ++found;
  } while (found != positions_.end() &&
           found->first.find(kPartMark) != std::string::npos);
  return sum;
}

std::vector<MeterSet::Value> MeterSet::reduced_values(const Group& group,
                                                      Meter Entry::* meter) {
  read_back(entries_);
  MeterSet reduced(suffix_);
  if (group.size() > 1) {
    StateDict own;
    save(own);
    reduced.load(gather_state(group, own));
  }

  std::vector<Value> values;
  for (const Entry& entry : group.size() > 1 ? reduced.entries_ : entries_) {
    if ((entry.*meter).empty()) {
      continue;
    }
    const double number = (entry.*meter).result(entry.style.reduce);
    const std::string name = entry.name.substr(0, entry.name.find(kPartMark));
    const auto whole = name == entry.name
                           ? values.end()
                           : std::ranges::find(values, name, &Value::name);
    if (whole != values.end()) {
      whole->number += number;
    } else {
      values.push_back({.name = name, .style = entry.style, .number = number});
    }
  }
  return values;
}

const Results& MeterSet::reduce_step(const Group& group) {
  Results values;
  for (const auto& [name, style, number] :
       reduced_values(group, &Entry::step)) {
    values.set(step_name(name, style), number);
  }
  return reduced_step_.emplace(values);
}

void MeterSet::defer_step(MeterSet& other, std::string_view prefix) {
  for (auto& entry : entries_) {
    if (!entry.step.empty()) {
      const size_t position = other.find_or_add(
          fmt::format("{}{}", prefix, step_name(entry.name, entry.style)),
          {.reduce = entry.style.reduce});
      other.entries_[position].epoch = std::exchange(entry.step, {});
    }
  }
}

MeterSet::Epoch MeterSet::take_epoch(const Group& group) {
  Epoch values;
  for (const auto& [name, style, number] :
       reduced_values(group, &Entry::epoch)) {
    const bool is_marked = style.on_step && !style.is_builtin;
    values.all.set(name + suffix_, number);
    if (style.on_epoch) {
      const auto in_row = name + (is_marked ? "_epoch" : "") + suffix_;
      values.all.set(in_row, number);
      values.row.set(in_row, number);
    }
  }

  begin_step();
  for (auto& entry : entries_) {
    entry.epoch = {};
  }
  return values;
}

void MeterSet::save(StateDict& state) const {
  std::string names;
  const auto table =
      at::empty({std::ssize(entries_), kSavedColumns}, at::kDouble);
  auto* next = table.data_ptr<double>();
  const auto put = [&](auto... values) {
    ((*next++ = static_cast<double>(values)), ...);
  };

  std::vector<Entry> entries = entries_;
  read_back(entries);
  for (const auto& [name, style, step, epoch] : entries) {
    names += name + '\n';
    put(style.on_step, style.on_epoch, style.reduce, style.is_builtin);
    for (const Meter& meter : {step, epoch}) {
      put(meter.total, meter.weight, meter.count);
    }
  }
  state.set_text("names", names);
  state.set("tallies", table);
}

void MeterSet::load(std::span<const StateDict> shares) {
  *this = MeterSet(suffix_);
  for (const StateDict& share : shares) {
    merge(share);
  }
}

void MeterSet::merge(const StateDict& state) {
  std::istringstream names(state.text("names"));
  const auto table = state.tensor("tallies").reshape({-1, kSavedColumns});

  std::string name;
  for (int64_t i = 0; i < table.size(0) && std::getline(names, name); ++i) {
    const double* row = table.const_data_ptr<double>() + (i * kSavedColumns);
    const LogStyle style{.on_step = row[0] != 0,
                         .on_epoch = row[1] != 0,
                         .reduce = static_cast<Reduction>(row[2]),
                         .is_builtin = row[3] != 0};
    const auto meter_at = [](const double* cells) {
      return Meter{.total = cells[0],
                   .weight = cells[1],
                   .count = static_cast<int64_t>(cells[2])};
    };

    Entry& entry = entries_[find_or_add(name, style)];
    entry.step.merge(meter_at(row + 4), style.reduce);
    entry.epoch.merge(meter_at(row + 7), style.reduce);
  }
}

}  // namespace levin::detail
