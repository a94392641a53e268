// Supervised losses in a run: the result must not depend on how the data is
// cut.
#include "compile/twins.h"
#include "tagger.h"

using namespace testing;

namespace {

constexpr const char* kWeighted = R"({"losses": [{"name": "cross_entropy",
    "options": {"weight": [0.2, 1, 5], "label_smoothing": 0.1}}]})";

constexpr const char* kMany = R"({
    "losses": [{"name": "mse", "weight": 0.3, "options": {"target_field": "values"}},
               {"name": "cross_entropy", "options": {"weight": [0.2, 1, 5]}},
               {"name": "dice", "weight": 2}],
    "regularizers": [{"name": "l2", "weight": 0.01, "options": {"parameters": "*"}}]})";

levin::TensorLoader in_batches_of(int64_t size,
                                  const Batch& data = sequences()) {
  return levin::TensorLoader(data, {.batch_size = size});
}

Tensor weighted_loss(const Tensor& output, const Tensor& labels) {
  return torch::cross_entropy_loss(output.mT(), labels, numbers("[0.2, 1, 5]"),
                                   at::Reduction::Mean, -100, 0.1);
}

class KnownError final : public levin::SupervisedLoss {
 public:
  static constexpr std::string_view name() { return "known_error"; }

  // A target of 0 means that the value was not measured.
  levin::LossSum sum(const levin::Batch& data, const at::Tensor& output,
                     const levin::Context& /*context*/) override {
    const at::Tensor is_known = data["values"].ne(0);
    const at::Tensor error = output.sub(data["values"]).abs();
    return {error.mul(is_known).sum(), is_known.sum()};
  }
};

}  // namespace

TEST_CASE("a supervised loss is the base loss in every stage") {
  const Batch data = sequences();
  Tagger by_hand;
  by_hand.to(torch::kDouble);
  const Tensor before =
      weighted_loss(by_hand.net->forward(data["x"]), data["y"]);
  before.backward();
  torch::optim::SGD(by_hand.parameters(), 0.5).step();
  const auto after =
      weighted_loss(by_hand.net->forward(data["x"]), data["y"]).item<double>();

  const int64_t size = GENERATE(24, 3, 5);
  Tagger model;
  Trainer trainer(
      in_float64(kWeighted).with("trainer.accumulate_grad_batches", "8"));
  const levin::Results results =
      trainer.fit(model, in_batches_of(size), in_batches_of(size));

  CHECK(weight_gap(model, by_hand) < 1e-14);
  for (const char* name :
       {"train_loss", "train_total_loss", "train_cross_entropy"}) {
    CHECK(results.at(name) == near(before.item<double>()));
  }
  CHECK(results.at("val_loss") == near(after));
  CHECK(results.at("val_cross_entropy") == near(after));
  CHECK(trainer.test(model, in_batches_of(7)).at("test_loss") == near(after));
  CHECK(trainer.predict(model, in_batches_of(7, {{"x", data["x"]}})).size(0) ==
        24);
}

TEST_CASE(
    "several losses, the module's own and a regularizer each keep their "
    "count") {
  const auto fit = [](Tagger& model, int64_t size) {
    model.has_own_loss = true;
    return Trainer(in_float64(kMany)
                       .with("trainer.max_epochs", "2")
                       .with("trainer.accumulate_grad_batches",
                             std::to_string(12 / size)))
        .fit(model, in_batches_of(size), in_batches_of(size));
  };
  Tagger whole;
  const levin::Results expected = fit(whole, 12);

  Tagger cut;
  const levin::Results results = fit(cut, GENERATE(1, 3, 6));

  CHECK(weight_gap(cut, whole) < 1e-14);
  CHECK(weight_gap(cut, Tagger()) > 0.01);
  for (const char* name :
       {"train_loss", "train_total_loss", "val_loss", "val_dice"}) {
    CHECK(results.at(name) == near(expected.at(name)));
  }

  const Batch data = placed(sequences());
  const auto own =
      cut.net->forward(data["x"]).select(1, 0).square().mean().item<double>();
  CHECK(results.at("val_loss") ==
        near(own + (0.3 * results.at("val_mse")) +
             results.at("val_cross_entropy") + (2 * results.at("val_dice"))));
}

TEST_CASE("padding counts for nothing, and a teacher sees whole sequences") {
  Batch data = sequences();
  data.set("mask",
           torch::arange(5) <= torch::arange(24).remainder(5).unsqueeze(1));
  Tagger by_hand;
  by_hand.to(torch::kDouble);
  const Tensor teacher =
      torch::cat({data["x"], data["x"].mean(-1, true)}, -1).cumsum(1);
  const Tensor student =
      by_hand.net->forward(data["x"]).index({data["mask"]}).log_softmax(1);
  const Tensor loss =
      torch::kl_div(student, teacher.index({data["mask"]}).softmax(1),
                    at::Reduction::Sum) /
      student.size(0);
  loss.backward();
  torch::optim::SGD(by_hand.parameters(), 0.5).step();

  Tagger model;
  const auto results =
      Trainer(
          in_float64(
              R"({"losses": [{"name": "distillation"}], "trainer": {"accumulate_grad_batches": 6}})"))
          .fit(model, in_batches_of(4, data));

  CHECK(results.at("train_loss") == near(loss.item<double>()));
  CHECK(weight_gap(model, by_hand) < 1e-14);
}

TEST_CASE(
    "a window of losses survives a resume, a failed batch and an early end") {
  const TempDir folder;
  const Options config =
      in_float64(kMany).with("trainer.accumulate_grad_batches", "4");
  const auto rows = [](int64_t first, int64_t end) {
    const Batch all = sequences();
    Batch batch;
    for (const auto& [name, field] : all.fields()) {
      batch.set(name, field.slice(0, first, end));
    }
    return batch;
  };

  Tagger whole;
  levin::Stepper(whole, in_float64(kMany)).step(rows(0, 9));

  Tagger first;
  levin::Stepper before(first, config);
  before.step(rows(0, 4));
  before.step(rows(4, 6));
  before.save(folder / "window.ckpt");

  Tagger second;
  levin::Stepper after(second, config);
  after.load(folder / "window.ckpt");
  Batch bad = rows(10, 12);
  bad.set("values", torch::zeros({2, 1}));
  CHECK_THROWS(after.step(bad));

  for (levin::Stepper* stepper : {&before, &after}) {
    stepper->step(rows(6, 9));
    stepper->end_epoch();
  }
  CHECK(weight_gap(second, first) == 0);
  CHECK(weight_gap(second, whole) < 1e-14);

  levin::Stepper other(second, in_float64(kWeighted).with(
                                   "trainer.accumulate_grad_batches", "4"));
  CHECK_THROWS_WITH(
      other.load(folder / "window.ckpt"),
      ContainsSubstring(
          "losses: [mse, cross_entropy, dice] in the checkpoint"));
}

TEST_CASE("mixed precision keeps the counts, and the loss scale") {
  const std::string precision = GENERATE("16-mixed", "bf16-mixed");
  const auto fit = [&](Tagger& model, int64_t size, const std::string& own) {
    Trainer(
        in_float64(kMany)
            .with("trainer.precision", own)
            .with("trainer.accumulate_grad_batches", std::to_string(24 / size)))
        .fit(model, in_batches_of(size));
  };
  Tagger exact;
  fit(exact, 24, "64-true");
  Tagger mixed;
  fit(mixed, 6, precision);

  CHECK(weight_gap(mixed, exact) < 0.03 * weight_gap(exact, Tagger()));
}

TEST_CASE("every supervised loss compiles, also in a window") {
  const std::string losses = GENERATE(
      R"([{"name": "cross_entropy", "options": {"weight": [0.2, 1, 5], "label_smoothing": 0.1}}])",
      R"([{"name": "focal"}, {"name": "dice"}, {"name": "distillation", "options": {"class_dim": 2}}])",
      R"([{"name": "mse", "options": {"target_field": "bits"}}, {"name": "l1_loss", "options": {"target_field": "bits"}},
          {"name": "huber", "options": {"target_field": "bits"}},
          {"name": "binary_cross_entropy", "options": {"target_field": "bits"},
           "weight": {"name": "warmup", "options": {"to": 1, "steps": 20}}}])");
  const int window = GENERATE(1, 3);

  check_compiles(Trial<Tagger>{
      .config = c10::str(R"({"trainer": {"accumulate_grad_batches": )", window,
                         R"(}, "losses": )", losses, "}"),
      .set_up = [](Tagger& model) { model.has_own_loss = true; },
      .program =
          [](Session<Tagger>& session) {
            const Batch data = sequences();
            for (int step = 0; step < 60; ++step) {
              const auto rows = [&](const char* name) {
                return data[name].narrow(0, step % 20, 3).clone();
              };
              session.step({{"x", rows("x")},
                            {"y", rows("y")},
                            {"bits", rows("values") > 0}});
            }
          }});
}

TEST_CASE("the report counts a supervised loss once, in the base loss") {
  Tagger model;
  levin::Stepper stepper(model, in_float64(kMany));
  const levin::Report report = stepper.step(sequences());

  CHECK(report.regularizer_total() == near(report.term("l2").contribution()));
  CHECK(report.base_loss() == near(report.term("mse").contribution() +
                                   report.term("cross_entropy").value() +
                                   report.term("dice").contribution()));
  CHECK(report.loss_total() == near(report.total().item<double>()));

  Tagger other;
  CHECK_THROWS_WITH(
      levin::Stepper(
          other,
          in_float64(R"({"losses": [{"name": "mse", "every_n_steps": 2}]})")),
      ContainsSubstring("losses[0].every_n_steps: must be 1"));
}

TEST_CASE("a program's own supervised loss is weighted by its count") {
  Scalar model;
  model.step = [&model](const Batch& batch) {
    return Step{.output = model.w * batch["x"]};
  };
  const levin::TensorLoader data(
      {{"x", numbers("[1, 2, 3, 4]")}, {"values", numbers("[0, 1, 2, 6]")}},
      {.batch_size = 2});

  const auto results =
      Trainer(
          descending(
              R"({"losses": [{"name": "known_error"}], "trainer": {"accumulate_grad_batches": 2}})"),
          levin::Registry().add<KnownError>())
          .fit(model, data);

  CHECK(results.at("train_loss") == near(3));
  CHECK(model.value() == near(3));
}
