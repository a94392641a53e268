#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <levin/core/results.h>
#include <levin/core/state_dict.h>
#include <levin/plugin/term.h>
#include <levin/train/log/meter.h>

namespace levin::detail {

struct LogStyle {
  bool on_step = false;
  bool on_epoch = true;
  Reduction reduce = Reduction::kMean;

  /// Levin's own values keep their plain name for the epoch, like val_loss.
  bool is_builtin = false;

  bool operator==(const LogStyle&) const = default;
};

/// Throws unless a value can be logged under this name.
void check_log_name(std::string_view name);

/// What one loop has logged in the current step and in the current epoch.
class MeterSet {
 public:
  struct Epoch {
    Results row;  // what loggers write
    Results all;  // also the names that are only written per step
  };

  /// `suffix` goes after every name: "/dataloader_idx_1".
  explicit MeterSet(std::string suffix = "") : suffix_(std::move(suffix)) {}

  /// A value without a weight waits for commit(), since a step logs before it
  /// returns its Step::weight.
  void add(std::string_view name, LoggedValue logged, const LogStyle& style,
           std::optional<double> weight = std::nullopt);
  void commit(double weight);

  /// Adds to a mean that has a count of its own. The value of `name` is the sum
  /// of all its parts, and of what add() was given under that name. Without a
  /// part, this mean is the value itself.
  void add_counted(std::string_view name, std::string_view part,
                   const LoggedValue& mean, const LogStyle& style,
                   const LoggedValue& count);

  /// Adds the values of the metric plugins that have "on_step".
  void add_step_metrics(const Scalars& values, double weight);

  void begin_step();

  /// The second takes back what was added since the first. Nothing may be
  /// reduced in between.
  void mark();
  void return_to_mark();

  /// The step's value, under its plain name or the one that ends in _step. It
  /// is this rank's own, unless reduce_step() has been called since it changed.
  std::optional<double> step_value(std::string_view name) const;

  /// The step's values over all ranks, which may have logged other names.
  const Results& reduce_step(const Group& group);

  /// Moves the step's values into the epoch of `other`, with `prefix` before
  /// their names, so that many steps can be reduced at once.
  void defer_step(MeterSet& other, std::string_view prefix);

  /// The epoch's values over all ranks. Starts a new epoch.
  Epoch take_epoch(const Group& group);

  const std::string& suffix() const { return suffix_; }

  void save(StateDict& state) const;

  /// Replaces the meters by the sum of saved ones.
  void load(std::span<const StateDict> shares);

 private:
  struct Entry {
    std::string name;
    LogStyle style;
    Meter step{};
    Meter epoch{};
  };

  struct Value {
    std::string name;
    LogStyle style;
    double number;
  };

  /// An entry as it was, without a copy of the epoch's many unread values.
  struct Mark {
    Meter step;
    Meter epoch;
    size_t unread;
  };

  static void read_back(std::vector<Entry>& entries);

  void merge(const StateDict& state);
  size_t find_or_add(std::string_view name, const LogStyle& style);
  void record(Entry& entry, const LoggedValue& logged,
              const LoggedValue& weight);
  std::string step_name(std::string_view name, const LogStyle& style) const;
  /// The results of one kind of meter over all ranks, with parts added up.
  std::vector<Value> reduced_values(const Group& group, Meter Entry::* meter);

  std::string suffix_;
  std::vector<Entry> entries_;
  std::map<std::string, size_t, std::less<>> positions_;
  std::vector<std::pair<size_t, LoggedValue>> waiting_;
  std::optional<Results> reduced_step_;
  std::vector<Mark> marks_;
};

}  // namespace levin::detail
