// What the tests of the training loops share.
#pragma once

#include <map>
#include <set>

#include <levin/io/csv_records.h>
#include <levin/io/metrics_csv.h>

#include "support/testing.h"

namespace testing {

using levin::Run;
using levin::Trainer;
using Row = std::map<std::string, double>;

/// Plain gradient descent at a rate of 1, so that Scalar's weight is minus the
/// sum of the gradients.
inline Options descending(std::string_view more = "{}") {
  return quiet(R"({"optimizer": {"name": "sgd", "options": {"lr": 1}}})")
      .merged(json(more));
}

inline Options descending_in(const TempDir& root,
                             std::string_view more = "{}") {
  return writing_to(root.path())
      .with("optimizer", R"({"name": "sgd", "options": {"lr": 1}})")
      .merged(json(more));
}

inline levin::TensorLoader ones(int64_t batches) {
  return levin::TensorLoader({{"x", torch::ones({batches}, torch::kDouble)}},
                             {.batch_size = 1});
}

/// A Scalar whose validation losses are given in advance.
class Scripted : public Scalar {
 public:
  explicit Scripted(std::vector<double> losses) : losses_(std::move(losses)) {}

  Step validation_step(const Batch&) override {
    return {.loss = torch::tensor(losses_.at(validations++), torch::kDouble)};
  }

  size_t validations = 0;

 private:
  std::vector<double> losses_;
};

/// The cells of a run's metrics.csv that are not empty.
inline std::vector<Row> logged_rows(const fs::path& run_folder) {
  const levin::detail::CsvCells cells(read(run_folder / "metrics.csv"), ',',
                                      "metrics.csv");
  const auto header = cells.of(cells.rows.at(0));
  std::vector<Row> rows;
  for (const auto& record : std::span(cells.rows).subspan(1)) {
    const auto values = cells.of(record);
    REQUIRE(values.size() == header.size());
    Row& row = rows.emplace_back();
    for (size_t i = 0; i < header.size(); ++i) {
      if (!values[i].empty()) {
        row[levin::detail::column_name(header[i])] =
            std::stod(std::string(values[i]));
      }
    }
  }
  return rows;
}

inline std::vector<double> logged(const fs::path& run_folder,
                                  const std::string& name) {
  std::vector<double> values;
  for (const Row& row : logged_rows(run_folder)) {
    if (row.contains(name)) {
      values.push_back(row.at(name));
    }
  }
  return values;
}

using FileNames = std::set<std::string>;

inline FileNames files_in(const fs::path& folder) {
  FileNames names;
  for (const auto& entry : fs::directory_iterator(folder)) {
    names.insert(entry.path().filename());
  }
  return names;
}

/// The weight of the Scalar that a checkpoint holds.
inline double saved_weight(const fs::path& checkpoint) {
  Scalar model;
  levin::load_weights(model, checkpoint);
  return model.value();
}

}  // namespace testing
