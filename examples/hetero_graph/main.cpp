// Tells each author's field from the terms in their papers. The data is
// synthetic, and only terms carry the signal, so it must cross two relations.
#include <levin/graph.h>

namespace {

constexpr int64_t kFields = 4;

levin::EdgeType mentions() {
  return {"term", "in", "paper"};
}

levin::EdgeType authorship() {
  return {"paper", "by", "author"};
}

/// Each paper has one author, and three terms that mostly lean to that field.
levin::HeteroGraph make_community(int64_t authors) {
  const int64_t papers = 3 * authors;
  const int64_t terms = 5 * kFields;
  const auto field = torch::randint(kFields, {authors});
  const auto author_of = torch::cat(
      {torch::arange(authors), torch::randint(authors, {papers - authors})});

  const auto leaning = torch::one_hot(torch::arange(terms) % kFields, kFields);
  const auto odds = 1.0 + (11 * leaning.t().index({field.index({author_of})}));
  const auto used = odds.multinomial(3).flatten();
  const auto paper = torch::arange(papers);

  return {
      .nodes = {{"author", {{"x", torch::ones({authors, 1})}, {"y", field}}},
                {"paper", {{"x", torch::randn({papers, 2})}}},
                {"term",
                 {{"x", leaning + (0.3 * torch::randn({terms, kFields}))}}}},
      .edges = {
          {mentions(),
           {{"edge_index", torch::stack({used, paper.repeat_interleave(3)})}}},
          {authorship(), {{"edge_index", torch::stack({paper, author_of})}}}}};
}

class Communities : public levin::DataModule {
 public:
  explicit Communities(const levin::Options& options)
      : batch_size_(options.get("batch_size", 8, levin::Range::at_least(1))) {}

  std::unique_ptr<levin::Loader> train_dataloader() override {
    return loader(train_, /*shuffle=*/true);
  }
  std::unique_ptr<levin::Loader> test_dataloader() override {
    return loader(test_, /*shuffle=*/false);
  }

 private:
  static levin::GraphDataset make_communities(int count) {
    std::vector<levin::HeteroGraph> graphs;
    graphs.reserve(count);
    for (int i = 0; i < count; ++i) {
      graphs.push_back(make_community(4 + (i % 7)));
    }
    return graphs;
  }

  std::unique_ptr<levin::Loader> loader(const levin::GraphDataset& graphs,
                                        bool shuffle) const {
    return std::make_unique<levin::FixedSizeLoader>(
        graphs, levin::FixedSizeLoaderOptions{
                    .batch_size = batch_size_ + 1,  // the pad graph
                    .shuffle = shuffle});
  }

  int64_t batch_size_;
  levin::GraphDataset train_ = make_communities(200);
  levin::GraphDataset test_ = make_communities(50);
};

class FieldOfAuthor : public levin::Module {
 public:
  explicit FieldOfAuthor(const levin::Options& options) {
    const int64_t width = options.get("width", 16, levin::Range::at_least(1));
    conv1_ = register_module(
        "conv1",
        levin::HeteroConv({{mentions(), levin::SAGEConv({kFields, 2}, width)},
                           {authorship(), levin::SAGEConv({2, 1}, width)}}));
    conv2_ = register_module(
        "conv2", levin::HeteroConv(
                     {{authorship(), levin::TransformerConv(width, kFields)}}));
  }

  levin::Step training_step(const levin::Batch& batch) override {
    return validation_step(batch);
  }

  levin::Step validation_step(const levin::Batch& batch) override {
    const auto edges = levin::edge_dict(batch, "edge_index");
    auto x = conv1_(levin::node_dict(batch, "x"), edges);
    for (auto& [type, features] : x) {
      features = features.relu();
    }
    const auto logits = conv2_(x, edges).at("author");

    // The loss is a mean over authors, so they and not the graphs weigh it.
    const auto& mask = batch["author/nodes_mask"];
    return {
        .loss = levin::masked_cross_entropy(logits, batch["author/y"], mask),
        .output = logits,
        .weight = batch.extent("author/y")->real,
        .mask = mask};
  }

 private:
  levin::HeteroConv conv1_{nullptr}, conv2_{nullptr};
};

}  // namespace

int main(int argc, char** argv) {
  return levin::cli<FieldOfAuthor, Communities>(argc, argv);
}
