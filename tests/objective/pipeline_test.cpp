#include <thread>

#include "support/plugins.h"
#include "support/training.h"

namespace testing {
namespace {

constexpr const char* kTwoTerms = R"({"regularizers": [
  {"name": "l1", "weight": 0.5},
  {"name": "l2", "as": "small", "weight": 0.25}]})";

levin::Report report_of(std::string_view config, bool tracks = false) {
  const Tensor x = variable("[3, -4]");
  return levin::Objective(json(config), float64_context(),
                          {.track_grad_norms = tracks})
      .compute({}, {.loss = x.sum(), .output = x});
}

/// Writes down what the term hooks hear.
struct TermDiary : levin::Callback {
  void on_term_start(levin::Run& run, std::string_view label,
                     double weight) override {
    events.push_back(c10::str(run.global_step(), " start ", label));
    weights.push_back(weight);
  }
  void on_term_end(levin::Run& run, const levin::TermReport& term) override {
    events.push_back(c10::str(run.global_step(), " end ", term.label()));
    seconds.push_back(term.seconds());
  }
  void on_term_exception(levin::Run& run, std::string_view label,
                         const std::exception& error) override {
    events.push_back(c10::str(run.global_step(), " exception ", label));
    failure = error.what();
  }

  std::vector<std::string> events;
  std::vector<double> weights;
  std::vector<double> seconds;
  std::string failure;
};

/// Fits a model by SGD with the rate 1, on `steps` batches of x = 1.
struct TermFit {
  levin::Results run(std::string_view regularizers, int64_t steps) {
    registry.add_path(fixture("faulty"));
    levin::Trainer trainer(
        quiet(R"({"optimizer": {"name": "sgd", "options": {"lr": 1}}})")
            .with("regularizers", regularizers),
        registry);
    trainer.add_callback(diary);
    return trainer.fit(
        model, levin::TensorLoader({{"x", torch::ones(2 * steps).to(model.w)}},
                                   {.batch_size = 2}));
  }

  Registry registry;
  Scalar model;
  std::shared_ptr<TermDiary> diary = std::make_shared<TermDiary>();
};

TEST_CASE("the total is the base loss plus the weighted terms") {
  const Tensor x = variable("[3, -4]");
  levin::Objective objective(json(kTwoTerms), Registry().context());
  const levin::Report report =
      objective.compute({}, {.loss = x.sum(), .output = x});
  report.total().backward();

  CHECK(number(report.total()) == -1 + 3.5 + 6.25);
  CHECK(gap(x.grad(), numbers("[3, -1.5]")) == 0);
  CHECK(report.loss_total() == 8.75);
  CHECK(report.base_loss() == -1);
  CHECK(report.regularizer_total() == 9.75);

  REQUIRE(report.terms().size() == 2);
  const levin::TermReport& term = report.terms()[1];
  CHECK(term.label() == "small");
  CHECK(term.value() == 25);
  CHECK(term.weight() == 0.25);
  CHECK(term.contribution() == 6.25);
  CHECK(term.metrics().at("l2_mean") == 12.5);
  CHECK_FALSE(term.grad_norm());
  CHECK_FALSE(report.total_grad_norm());
  CHECK_THROWS_WITH(report.term("smal"),
                    ContainsSubstring(R"(Did you mean "small"?)"));
}

TEST_CASE("a step's extras reach plugins as fields, without their padding") {
  levin::Objective objective(
      json(
          R"({"regularizers": [{"name": "l2", "options": {"field": "code"}}]})"),
      Registry().context());
  const Tensor code = variable("[3, 100, -4]");
  const Step step{.output = placed("[0, 0, 0]"),
                  .mask = placed("[1, 0, 1]") > 0,
                  .extras = {{"code", code}}};

  const auto report = objective.compute({{"x", placed("[1, 1, 1]")}}, step);
  report.total().backward();
  CHECK(report.loss_total() == 25);
  CHECK(gap(code.grad(), numbers("[6, 0, -8]")) == 0);
  CHECK_THROWS_WITH(objective.compute({{"code", code}}, step),
                    ContainsSubstring("a field of the batch too"));

  // 257 is the first whole number that bfloat16 cannot hold.
  const auto narrow = placed("[16, 1]").to(torch::kBFloat16);
  CHECK(objective.compute({}, {.output = code, .extras = {{"code", narrow}}})
            .loss_total() == 257);
}

struct ExtrasWatcher : levin::Loss {
  static constexpr std::string_view name() { return "watcher"; }

  levin::Scalars update(const Batch& data, const Tensor&,
                        const levin::Context&) override {
    return {{"is_attached", data["code"].requires_grad() ? 1.0 : 0.0}};
  }
  levin::Term compute(const Batch& data, const Tensor&,
                      const levin::Context&) override {
    return {.value = data["code"].sum()};
  }
};

TEST_CASE(
    "a loss trains on detached extras, and is computed on attached ones") {
  levin::Objective objective(json(R"({"losses": [{"name": "watcher"}]})"),
                             Registry().add<ExtrasWatcher>().context());
  const Tensor code = variable("[1]");
  const auto report =
      objective.compute({}, {.output = code, .extras = {{"code", code}}});
  CHECK(report.term("watcher").metrics().at("is_attached") == 0);
  CHECK(report.total().requires_grad());
}

TEST_CASE("track_grad_norms gives each norm, weighted and in total") {
  const auto report = report_of(kTwoTerms, /*tracks=*/true);
  CHECK(report.base_grad_norm().value() == near(std::sqrt(2.0)));
  CHECK(report.term("small").grad_norm() == 10);
  CHECK(report.term("small").grad_norm_weighted() == 2.5);
  CHECK(report.total_grad_norm().value() == near(std::hypot(3, 1.5)));
  CHECK(report_of("{}", true).total_grad_norm() == report.base_grad_norm());
}

TEST_CASE("a report converts to JSON") {
  const char* config = R"({"regularizers": [
    {"name": "l2", "as": "a \"b\"", "weight": 2}]})";
  CHECK(report_of(config).to_json() ==
        R"({"loss_total": 49, "base_loss": {"value": -1, "grad_norm": null}, )"
        R"("regularizers": {"a \"b\"": {"value": 25, "weight": 2, )"
        R"("contribution": 50, "custom": {"l2_raw": 25, "l2_mean": 12.5}, )"
        R"("grad_norm": null, "grad_norm_weighted": null}}, )"
        R"("regularizer_total": 50})");

  const Options alone = json(report_of(config).terms()[0].to_json());
  CHECK(alone.keys() == std::vector<std::string>{"name", "value", "weight",
                                                 "contribution", "custom"});
  const Options tracked = json(report_of(config, true).to_json());
  CHECK(tracked["regularizers"]["a \"b\""].get<double>("grad_norm_weighted") ==
        20);
  CHECK(tracked.get<double>("total_grad_norm") == near(std::hypot(13, 15)));
}

TEST_CASE("the report's values reach the log, and tracking changes no step") {
  const TempDir folder;
  Scalar model;
  model.w.detach().fill_(2);
  model.step = [&](const Batch& batch) {
    const Tensor output = model.w * batch["x"];
    return Step{.loss = output.mean(), .output = output};
  };
  levin::Trainer trainer(writing_to(folder.path(), R"({
    "trainer": {"track_grad_norms": true, "log_every_n_steps": 1},
    "optimizer": {"name": "sgd", "options": {"lr": 1}},
    "regularizers": [{"name": "l2", "weight": 0.5}]})"));
  const auto results = trainer.fit(model, loader_of("[3]"));
  const auto rows = logged_rows(*trainer.log_dir());

  // The output and the loss are both 3w = 6.
  const std::map<std::string, double> wanted = {
      {"train_loss", 6},
      {"train_loss/grad_norm", 1},
      {"train_total_loss", 24},
      {"train_total_loss/grad_norm", 7},
      {"train_l2", 36},
      {"train_l2/weight", 0.5},
      {"train_l2/contribution", 18},
      {"train_l2/grad_norm", 12},
      {"train_l2/grad_norm_weighted", 6},
      {"train_l2/l2_mean", 36}};
  for (const auto& [name, value] : wanted) {
    CAPTURE(name);
    CHECK(results.at(name) == value);
    CHECK(rows.front().at(name + "_step") == value);
  }
  CHECK(model.value() == 2 - (7 * 3));
}

TEST_CASE("a weight can follow a schedule") {
  const auto [weight, wanted] = GENERATE(table<std::string, std::string>(
      {{"0", "[0, 0, 0, 0, 0, 0]"},
       {R"({"name": "warmup", "options": {"to": 2, "steps": 4}})",
        "[0, 0.5, 1, 1.5, 2, 2]"},
       {R"({"name": "ramp", "options":
            {"from": 3, "to": 1, "start_step": 2, "steps": 2}})",
        "[3, 3, 3, 2, 1, 1]"},
       {R"({"name": "ramp", "options": {"to": 4, "steps": 3, "shape": "cosine"}})",
        "[0, 1, 3, 4, 4, 4]"}}));

  TermFit fit;
  fit.registry.add("mean", [](const Batch&, const Tensor& x, const Context&) {
    return Term{.value = x.mean()};
  });
  fit.run(R"([{"name": "mean", "weight": )" + weight + "}]", 6);
  CHECK(gap(torch::tensor(fit.diary->weights, torch::kDouble),
            numbers(wanted)) < 1e-12);
  CHECK(fit.model.value() == near(-6 - number(numbers(wanted).sum())));
}

TEST_CASE("every_n_steps makes a term lazy") {
  TermFit fit;
  fit.model.w.detach().fill_(100);
  const auto results = fit.run(R"([{"name": "l1", "every_n_steps": 3}])", 5);
  CHECK(fit.diary->events == std::vector<std::string>{"0 start l1", "0 end l1",
                                                      "3 start l1",
                                                      "3 end l1"});
  CHECK(fit.model.value() == 100 - 5 - (2 * 2));
  CHECK(results.at("train_l1") == 100 + 95);  // the mean of 2 * 100 and 2 * 95
}

TEST_CASE("terms run in list order on the training thread, and are timed") {
  TermFit fit;
  std::thread::id thread;
  fit.registry.add("slow", [&](const Batch&, const Tensor& x, const Context&) {
    thread = std::this_thread::get_id();
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    return Term{.value = x.sum()};
  });
  fit.run(R"([{"name": "slow"}, {"name": "l1"}])", 1);
  CHECK(fit.diary->events ==
        std::vector<std::string>{"0 start slow", "0 end slow", "0 start l1",
                                 "0 end l1"});
  CHECK(thread == std::this_thread::get_id());
  CHECK(fit.diary->seconds.at(0) >= 0.02);
}

TEST_CASE("a plugin's failure has its name, its file and the step") {
  const auto [entry, title, problem] =
      GENERATE(table<std::string, std::string, std::string>(
          {{R"({"name": "throws", "options": {"from_step": 2}})", R"("throws")",
            "at step 2: out of ideas"},
           {R"({"name": "not_scalar", "as": "wide"})",
            R"("not_scalar" as "wide")",
            "at step 0: its value is float64[2], expected a scalar"},
           {R"({"name": "not_finite"})", R"("not_finite")",
            "at step 0: its value is "}}));
  const auto message = ContainsSubstring(c10::str(
      "regularizer ", title, " (", fixture("faulty").string(), ") ", problem));

  TermFit fit;
  if (title == R"("not_finite")" && !device().is_cpu()) {
    // The value is only read after the plugin's call has ended.
    CHECK_THROWS_WITH(fit.run("[" + entry + "]", 4),
                      ContainsSubstring(title + " " + problem));
    CHECK(fit.model.value() == 0);
    return;
  }
  CHECK_THROWS_WITH(fit.run("[" + entry + "]", 4), message);
  CHECK_THAT(fit.diary->failure, message);
  CHECK_THAT(fit.diary->events.back(), ContainsSubstring("exception"));
  CHECK(fit.model.value() == (title == R"("throws")" ? -4 - 2 : 0));
}

TEST_CASE("a constructor's failure has the plugin's name and place") {
  CHECK_THROWS_WITH(
      TermFit().run(R"([{"name": "unbuildable"}])", 1),
      ContainsSubstring(
          R"(regularizers[0].options: regularizer "unbuildable")") &&
          ContainsSubstring("configuration is beneath me"));
}

TEST_CASE("a term's metrics must be scalars with names of their own") {
  const auto [name, value, message] =
      GENERATE(table<std::string, std::string, std::string>(
          {{"sizes", "[1, 2]", R"(its metric "sizes" is float64[2])"},
           {"weight", "1", R"(its metric cannot be named "weight")"}}));
  const levin::NamedValue metric(name, numbers(value));
  TermFit fit;
  fit.registry.add("own", [&](const Batch&, const Tensor& x, const Context&) {
    return Term{.value = x.sum(), .metrics = {metric}};
  });
  CHECK_THROWS_WITH(fit.run(R"([{"name": "own"}])", 1),
                    ContainsSubstring(message));
}

TEST_CASE("a wrong entry fails before training") {
  const auto [entries, message] = GENERATE(table<std::string, std::string>(
      {{R"([{"name": "entrpy"}])",
        R"(regularizers[0].name: no regularizer "entrpy". Did you mean "entropy"? Searched: )"},
       {R"([{"name": "accuracy"}])", "It is a metric."},
       {R"([{"weight": 1}])", "regularizers[0].name: this key is required"},
       {R"(["l1"])", "regularizers[0]: expected an object"},
       {R"([{"name": "l1"}, {"name": "l1"}])",
        R"(regularizers[1]: the label "l1" is taken by)"},
       {R"([{"name": "l1", "as": "loss"}])", "taken by the module's loss"},
       {R"([{"name": "l1", "as": ""}])", "a label that is not empty"},
       {R"([{"name": "l1", "weight": -1}])", "at least 0, found -1"},
       {R"([{"name": "l1", "weight": "1"}])", "weight: expected a number"},
       {R"([{"name": "l1", "wieght": 1}])", R"(Did you mean "weight"?)"},
       {R"([{"name": "l1", "options": 3}])", "options: expected an object"},
       {R"([{"name": "l1", "every_n_steps": 0}])", "at least 1"},
       {R"([{"name": "l1", "weight": {"name": "step"}}])", R"(found "step")"},
       {R"([{"name": "l1", "weight": {"name": "ramp", "options":
             {"to": -1, "steps": 2}}}])",
        "weight.options.to: expected a number of at least 0"},
       {R"([{"name": "l1", "weight": {"name": "warmup", "options":
             {"to": 1, "steps": 2, "from": 1}}}])",
        "weight.options.from: unknown key"}}));
  TermFit fit;
  CHECK_THROWS_WITH(fit.run(entries, 1), ContainsSubstring(message));
  CHECK(fit.model.value() == 0);
}

TEST_CASE("a term that needs an output says so") {
  levin::Objective objective(json(kTwoTerms), float64_context());
  CHECK_THROWS_WITH(objective.compute({}, {.loss = variable("1")}),
                    ContainsSubstring("set Step::output"));
}

TEST_CASE("terms see only the real rows, in at least float32") {
  const Tensor x = placed("[[1, 2], [9, 9], [3, 4]]").to(torch::kBFloat16);
  levin::Objective objective(json(R"({"regularizers": [{"name": "l1"},
    {"name": "consistency", "options": {"pair_field": "r"}}]})"),
                             float64_context());
  const auto report = objective.compute(
      {{"r", torch::zeros({3, 2}, device())}},
      {.output = x, .mask = placed("[1, 0, 1]").to(torch::kBool)});
  CHECK(report.term("l1").value() == 10);
  CHECK(report.term("consistency").value() == 7.5);
  CHECK(report.total().scalar_type() == torch::kFloat);
}

}  // namespace
}  // namespace testing
