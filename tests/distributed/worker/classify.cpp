// A classifier with all that makes data parallelism hard: a layer that is used
// twice, one that few samples reach, one that none does, and a frozen one.
#include "scenarios.h"

namespace worker {
namespace {

// 43 divides by neither 2 nor 3, and the last batch has a single sample.
constexpr int64_t kSamples = 43;
constexpr int64_t kBatchSize = 7;

class Classifier : public levin::Module {
 public:
  explicit Classifier(const Options& options)
      : way_(options.get("way", "plain")),
        is_replayable_(options.get("is_replayable", false)),
        head_(register_module("head", nn::Linear(8, options.get("width", 3)))) {
    register_module("unused", nn::Linear(2, 2));
    register_parameter("alias", twice_->weight);
    frozen_->weight.requires_grad_(false);
    // This one lies in memory column by column.
    rare_->weight.set_data(rare_->weight.t().contiguous().t());
    if (options.get("resizes", false)) {
      codes_ = register_parameter("codes", torch::randn({2, 8}));
    }
    if (way_ == "noisy") {
      norm_ = register_module("norm", nn::BatchNorm1d(8));
    }
  }

  bool automatic_optimization() const override { return way_ != "manual"; }

  std::vector<levin::Optimizer> configure_optimizers() override {
    if (way_ == "lbfgs") {
      const auto options = torch::optim::LBFGSOptions(0.1).max_iter(3);
      return {
          {std::make_shared<torch::optim::LBFGS>(head_->parameters(), options),
           named_parameters()}};
    }
    if (way_ == "manual") {
      const auto spec = Options::parse(R"({"name": "adam"})");
      return {{spec, input_->named_parameters()},
              {spec, head_->named_parameters()}};
    }
    return Module::configure_optimizers();
  }

  Step training_step(const Batch& batch) override {
    ++calls_;
    threads_ = torch::get_num_threads();

    Step step = validation_step(batch);
    if (way_ == "manual") {
      descend_by_hand(step.loss);
    }
    return step;
  }

  Step validation_step(const Batch& batch) override {
    const auto logprobs = forward(batch["x"], batch["is_rare"]);
    const auto losses = torch::nll_loss(logprobs, batch["y"], {}, 0);
    log_values(batch, losses);
    if (way_ != "weighted") {
      return {.loss = losses.mean(), .output = logprobs};
    }
    const auto tokens = batch["tokens"].sum();
    return {.loss = (losses * batch["tokens"]).sum() / tokens,
            .output = logprobs,
            .weight = tokens.item<double>()};
  }

  void on_train_batch_end(levin::Run& run, const Step&,
                          const Batch& batch) override {
    const auto epoch = "ids/" + std::to_string(run.current_epoch());
    seen.set(epoch, seen.contains(epoch)
                        ? torch::cat({seen.tensor(epoch), batch["id"]})
                        : batch["id"]);

    if (way_ == "transposing") {
      twice_->weight.set_data(run.batch_index() % 2 == 0
                                  ? twice_->weight.t().contiguous().t()
                                  : twice_->weight.contiguous());
    }

    // Each rank offers another row, and that of rank 0 must count.
    if (codes_.defined() && run.batch_index() == 2 && run.current_epoch() < 2) {
      const auto row =
          torch::full_like(codes_.slice(0, 0, 1), run.group().rank());
      run.resize("codes", torch::cat({row, codes_}),
                 torch::arange(-1, codes_.size(0)));
    }
  }

  // By now the buckets are on their way.
  void on_after_backward(levin::Run&) override {
    if (way_ == "meddling") {
      head_->weight.grad().mul_(0.5);
    } else if (way_ == "poisoned") {
      head_->weight.grad()[2][7] = NAN;
    }
  }

  void on_train_epoch_end(levin::Run&) override {
    frozen_->weight.requires_grad_(way_ == "meddling");
  }

  void on_train_end(levin::Run& run) override {
    seen.set_integer("step", run.global_step());
    seen.set_integer("calls", calls_);
    seen.set_integer("threads", threads_);
    seen.set_integer("has_gradient", twice_->weight.grad().defined() ? 1 : 0);
  }

  StateDict seen;

 private:
  Tensor forward(const Tensor& x, const Tensor& is_rare) {
    auto hidden = twice_(twice_(input_(x + offset_).tanh()).tanh());
    if (is_replayable_ || is_rare.any().item<bool>()) {
      hidden = hidden + (is_rare.unsqueeze(1) * rare_(hidden));
    }
    if (codes_.defined()) {
      hidden = hidden + hidden.mm(codes_.t()).tanh().mm(codes_);
    }
    if (norm_) {
      // Batch norm refuses a single sample.
      hidden = hidden.size(0) > 1 ? norm_(hidden) : hidden;
      hidden = torch::dropout(hidden, 0.2, is_training());
    }
    return head_(frozen_(hidden).tanh()).log_softmax(-1);
  }

  void log_values(const Batch& batch, const Tensor& losses) {
    using levin::Reduction;
    const std::string stage = is_training() ? "train_" : "val_";
    log(stage + "worst", losses.max(), {.reduce = Reduction::kMax});
    log(stage + "samples", static_cast<double>(batch.size()),
        {.reduce = Reduction::kSum});

    if (is_replayable_) {
      return;
    }

    // Some ranks never log this name.
    if (const auto rare = losses.masked_select(batch["is_rare"]);
        rare.numel() > 0) {
      log(stage + "rare_loss", rare.mean(), {.weight = rare.numel()});
    }
  }

  void descend_by_hand(const Tensor& loss) {
    manual_backward(loss);
    for (auto& optimizer : optimizers()) {
      levin::clip_grad_norm(optimizer.parameters(), 0.1);
      optimizer.step();
      optimizer.zero_grad();
      if (!is_replayable_) {
        optimizer.set_lr(0.9 * optimizer.lr());
      }
    }
  }

  std::string way_;
  bool is_replayable_;  // it then reads no values
  int64_t calls_ = 0;
  int threads_ = 0;
  Tensor offset_ = register_buffer("offset", torch::randn({4}));
  nn::Linear input_ = register_module("input", nn::Linear(4, 8));
  nn::Linear twice_ = register_module("twice", nn::Linear(8, 8));
  nn::Linear rare_ = register_module("rare", nn::Linear(8, 8));
  nn::Linear frozen_ = register_module("frozen", nn::Linear(8, 8));
  nn::Linear head_;
  nn::BatchNorm1d norm_{nullptr};
  Tensor codes_;
};

/// Looks at the mean gradients, on one rank alone.
class GradientWatcher : public levin::Callback {
 public:
  explicit GradientWatcher(StateDict& seen) : seen_(seen) {}

  void on_before_optimizer_step(levin::Run&,
                                levin::Optimizer& optimizer) override {
    seen_.set("gradient", optimizer.parameters()["alias"].grad().clone());
  }

 private:
  StateDict& seen_;
};

/// The same batches, from a loader that does not know its length.
levin::StreamLoader as_stream(const levin::Loader& loader) {
  return levin::StreamLoader(
      [&loader](const levin::Pass& pass) { return loader.open(pass); });
}

}  // namespace

StateDict classify(Trainer& trainer) {
  const Options options = trainer.config()["model"];
  const auto ids = torch::arange(kSamples);
  const Batch data = {
      {"x", torch::randn({kSamples, 4})},
      {"y", torch::randint(3, {kSamples})},
      {"tokens", torch::randint(1, 9, {kSamples}, torch::kDouble) *
                     options.get("token_weight", 1.0)},
      {"is_rare", ids % 21 == 1},
      {"id", ids}};
  const levin::TensorLoader shuffled(
      data, {.batch_size = kBatchSize, .shuffle = true});
  const levin::TensorLoader ordered(data, {.batch_size = kBatchSize});

  Classifier model(options);
  shift_by_rank(model, trainer.group());
  if (options.get("watcher", -1) == trainer.group().rank()) {
    trainer.add_callback(std::make_shared<GradientWatcher>(model.seen));
  }
  note_weights(model, model.seen);
  for (const auto& name : model.seen.names()) {
    model.seen.set("initial/" + name, model.seen.tensor(name).clone());
  }

  note_results(options.get("streams", false)
                   ? trainer.fit(model, as_stream(shuffled), as_stream(ordered))
                   : trainer.fit(model, shuffled, ordered),
               model.seen);
  note_weights(model, model.seen);
  if (trainer.stop_signal() == 0) {
    model.seen.set("results/predictions", trainer.predict(model, shuffled));
  }
  return model.seen;
}

}  // namespace worker
