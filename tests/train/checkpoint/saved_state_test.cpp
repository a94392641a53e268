// State that is easy to lose or to bend on its way through a checkpoint.
#include "support/training.h"

using namespace testing;

namespace {

/// Its hooks change the rate, freeze and unfreeze, and switch dropout off.
class Meddler : public Scalar {
 public:
  Meddler() {
    step = [this](const Batch& batch) {
      return Step{.loss = (w + v + u) * dropout_(batch["x"]).mean()};
    };
  }

  void on_fit_start(Run&) override { u.requires_grad_(false); }

  void on_train_epoch_start(Run& run) override {
    if (run.current_epoch() == 1) {
      run.optimizers()[0].set_lr(0.001);
      v.requires_grad_(false);
      u.requires_grad_(true);
      dropout_->eval();
    }
  }

  Tensor v = register_parameter("v", torch::zeros({}, torch::kDouble));
  Tensor u = register_parameter("u", torch::zeros({}, torch::kDouble));

 private:
  torch::nn::Dropout dropout_ =
      register_module("dropout", torch::nn::Dropout(1.0));
};

/// A sparse matrix with `count` elements on its diagonal.
Tensor sparse_diagonal(int64_t count, at::Layout layout) {
  const Tensor dense = torch::zeros({4, 4});
  dense.diagonal().narrow(0, 0, count).copy_(torch::arange(1, count + 1));
  return dense.to_sparse(layout);
}

}  // namespace

TEST_CASE("a resume keeps what hooks did to rates, parameters and modes") {
  const TempDir root;
  const auto config = descending_in(root, R"({"trainer": {"resume": "auto"},
    "lr_scheduler": {"name": "exponential", "options": {"gamma": 0.5}}})");
  const CapturedErrors notices;
  for (const char* epochs : {"2", "3"}) {
    Meddler model;
    Trainer(config.with("trainer.max_epochs", epochs)).fit(model, ones(1));
  }
  Meddler model;
  Trainer(config.with("trainer.max_epochs", "4")).fit(model, ones(1));

  // In the first epoch, dropout leaves no gradient.
  CHECK(model.value() == near(-(0.001 + 0.0005 + 0.00025)));
  CHECK(model.u.item<double>() == model.value());
  CHECK(model.v.item<double>() == 0);
}

TEST_CASE("a parameter that the program freezes before a resume stays so") {
  const TempDir root;
  const auto config = descending_in(root, R"({"trainer": {"resume": "auto"}})");
  const auto fit = [&](const char* epochs, bool trains_v) {
    Scalar model;
    const Tensor v = model.register_parameter(
        "v", torch::zeros({}, torch::kDouble), trains_v);
    model.step = [&](const Batch&) { return Step{.loss = model.w + v}; };
    Trainer(config.with("trainer.max_epochs", epochs)).fit(model, ones(1));
    return v.item<double>();
  };
  const CapturedErrors notices;
  CHECK(fit("1", true) == -1);
  CHECK(fit("2", false) == -1);
}

TEST_CASE("sparse and complex128 tensors are saved and loaded") {
  const auto layout = GENERATE(at::kSparse, at::kSparseCsr, at::kSparseCsc);
  if (layout != at::kSparse && device().is_privateuseone()) {
    SKIP("the simulated accelerator has no compressed layouts");
  }
  const Tensor complex = torch::complex(numbers("[0.1, 2]"), numbers("[3, 4]"));
  struct Holder : Scalar {
    Holder(const Tensor& sparse, const Tensor& complex)
        : sparse(register_buffer("sparse", sparse)),
          complex(register_parameter("complex", complex.clone())) {
      step = [this](const Batch&) {
        return Step{.loss = w + torch::real(this->complex).sum()};
      };
    }
    Tensor sparse, complex;
  };
  const TempDir root;
  const auto config = writing_to(root.path(), R"({"trainer": {"resume": "auto"},
    "callbacks": [{"name": "ema"}]})");

  const CapturedErrors notices;
  Holder unbroken(sparse_diagonal(3, layout), complex);
  Trainer(config.with("trainer.max_epochs", "2")
              .with("trainer.default_root_dir", (root / "other").string()))
      .fit(unbroken, ones(1));
  Holder first(sparse_diagonal(3, layout), complex);
  Trainer(config).fit(first, ones(1));

  Holder resumed(sparse_diagonal(1, layout), complex * 0);
  Trainer(config.with("trainer.max_epochs", "2")).fit(resumed, ones(1));
  CHECK(resumed.sparse.layout() == layout);
  CHECK(gap(resumed.sparse.to_dense(), sparse_diagonal(3, layout).to_dense()) ==
        0);
  CHECK(resumed.complex.equal(unbroken.complex));
  CHECK_FALSE(resumed.complex.cpu().equal(complex));

  levin::save_weights(resumed, root / "weights.safetensors");
  Holder loaded(sparse_diagonal(2, layout), complex * 0);
  levin::load_weights(loaded, root / "weights.safetensors");
  CHECK(loaded.sparse.to_dense().equal(resumed.sparse.to_dense().cpu()));
  CHECK(loaded.complex.equal(resumed.complex.cpu()));
}

TEST_CASE("sparse gradients of an open window are saved as they are") {
  struct Lookup : levin::Module {
    Step training_step(const Batch& batch) override {
      return {.loss = table(batch["x"]).sum()};
    }
    torch::nn::Embedding table = register_module(
        "table",
        torch::nn::Embedding::from_pretrained(
            torch::zeros({3, 1}),
            torch::nn::EmbeddingFromPretrainedOptions().freeze(false).sparse(
                true)));
  };
  const TempDir folder;
  const auto config =
      descending(R"({"trainer": {"accumulate_grad_batches": 2}})");
  Lookup first;
  levin::Stepper saving(first, config);
  saving.step({{"x", torch::tensor({0})}});
  saving.save(folder / "a.ckpt");

  Lookup second;
  levin::Stepper loading(second, config);
  loading.load(folder / "a.ckpt");
  CHECK(second.table->weight.grad().is_sparse());
  loading.step({{"x", torch::tensor({2})}});
  CHECK(gap(second.table->weight, numbers("[[-0.5], [0], [-0.5]]")) == 0);
}

TEST_CASE("what a checkpoint cannot hold is an error before the first step") {
  const TempDir root;
  Scalar model;
  model.register_buffer("odd", torch::empty({2}, at::kFloat8_e4m3fnuz));
  CHECK_THROWS_WITH(Trainer(descending_in(root)).fit(model, ones(1)),
                    ContainsSubstring(R"(a checkpoint cannot hold "odd")"));
  CHECK(model.value() == 0);
  CHECK(fs::is_empty(root.path()));
}

TEST_CASE("a checkpoint is never rounded into a narrower model") {
  const auto model_in = [](at::ScalarType type) {
    auto model = std::make_unique<Scalar>();
    model->to(type);
    return model;
  };
  const TempDir root;
  const auto config = descending_in(root, R"({"trainer": {"resume": "auto"}})");
  Trainer(config).fit(*model_in(torch::kFloat), ones(1));

  const CapturedErrors notices;
  const auto wider = model_in(torch::kDouble);
  Trainer(config.with("trainer.max_epochs", "2")).fit(*wider, ones(1));
  CHECK(wider->value() == -2);

  const auto says_so = ContainsSubstring(
      R"(would be rounded (float64 in the file, but float32 in the model): "w")");
  CHECK_THROWS_WITH(Trainer(config).fit(*model_in(torch::kFloat), ones(1)),
                    says_so);
  CHECK_THROWS_WITH(Trainer(config).restore(*model_in(torch::kFloat)), says_so);
}
