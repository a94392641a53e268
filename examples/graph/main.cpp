// A GIN on fixed-size batches, for the TU data set in data.path or else graphs
// made from the embedded digits. It is tested on one of ten folds, data.fold.
#include "gin.h"

namespace {

/// A node for each inked pixel, and edges between pixels that touch.
levin::Graph graph_of_digit(const torch::Tensor& image,
                            const torch::Tensor& label) {
  const auto pixels = image.nonzero().squeeze(1);
  const auto row = pixels.floor_divide(8);
  const auto column = pixels % 8;
  const auto ink = image.index({pixels}).unsqueeze(1) / 16;
  const auto distance =
      (row - row.unsqueeze(1)).abs() + (column - column.unsqueeze(1)).abs();
  const auto x =
      torch::cat({torch::one_hot(row, 8), torch::one_hot(column, 8)}, 1) * ink;

  return {.nodes = {{"x", x}},
          .edges = {{"edge_index", (distance == 1).nonzero().t()}},
          .graph = {{"y", label}}};
}

levin::GraphDataset read_digits() {
  const levin::Table table = levin::read_csv(DIGITS_CSV);
  const auto images = table.numbers_except({"label"});
  const auto labels = table.labels("label").codes;
  std::vector<levin::Graph> graphs;
  graphs.reserve(table.rows());
  for (int64_t i = 0; i < table.rows(); ++i) {
    graphs.push_back(graph_of_digit(images[i], labels[i]));
  }
  return graphs;
}

class Graphs : public levin::DataModule {
 public:
  explicit Graphs(const levin::Options& options)
      : batch_size_(options.get("batch_size", 32, levin::Range::at_least(1))) {
    const int fold =
        options.get("fold", 0, levin::Range::between(0, kFolds - 1));
    const auto folder = options.find<std::filesystem::path>("path");
    const auto all = folder ? levin::read_tu(*folder) : read_digits();
    if (all.size() < kFolds || !all.contains("y") || all["y"].dim() != 1 ||
        all["y"].is_floating_point()) {
      options["path"].fail(
          "expected at least 10 graphs, and a class for each in "
          "NAME_graph_labels.txt");
    }
    features = all["x"].size(1);
    classes = all["y"].max().item<int64_t>() + 1;

    // Dealing the graphs out class by class gives every fold the same mix.
    auto order = levin::random_split(all.size(), {1}, /*seed=*/0).front();
    order = order.index(
        {all["y"].index({order}).argsort(/*stable=*/true, 0, false)});
    const auto is_held_out = torch::arange(all.size()) % kFolds == fold;
    train_ = all.subset(order.index({~is_held_out}));
    test_ = all.subset(order.index({is_held_out}));
  }

  std::unique_ptr<levin::Loader> train_dataloader() override {
    return packed(train_, batch_size_, /*shuffle=*/true);
  }
  std::unique_ptr<levin::Loader> test_dataloader() override {
    return packed(test_, batch_size_, /*shuffle=*/false);
  }

  int64_t features = 0;
  int64_t classes = 0;

 private:
  static constexpr int kFolds = 10;

  int batch_size_;
  levin::GraphDataset train_, test_;
};

struct Classifier : Gin {
  Classifier(const levin::Options& options, const Graphs& data)
      : Gin(options, data.features, data.classes) {}
};

}  // namespace

int main(int argc, char** argv) {
  return levin::cli<Classifier, Graphs>(argc, argv);
}
