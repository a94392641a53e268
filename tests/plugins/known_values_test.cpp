// Every row of known_values.json.
#include "support/plugins.h"

namespace testing {
namespace {

void check_known(const Options& row, const Tensor& got, const Options& wanted) {
  const Tensor value = wanted.as<Tensor>();
  CAPTURE(got, value);
  REQUIRE(got.sizes() == value.sizes());
  CHECK(got.to(torch::kCPU, torch::kDouble)
            .allclose(value, row["tolerance"].get<double>("rtol"),
                      row["tolerance"].get<double>("atol"),
                      /*equal_nan=*/true));
}

void check_known(const Options& row, double got, const Options& wanted) {
  check_known(row, torch::scalar_tensor(got, torch::kDouble), wanted);
}

Tensor call_known(const Options& function, const Tensor& x) {
  if (function.type() != Options::Type::kString) {
    return function.as<Tensor>();
  }
  const std::map<std::string, Tensor> values = {
      {"sum", x.sum()},
      {"mean", x.mean()},
      {"neg_mean", -x.mean()},
      {"sum_squares", x.square().sum()},
      {"sum_abs", x.abs().sum()}};
  return values.at(function.as<std::string>());
}

/// The entry of a plugin that computes `function`.
Options known_entry(const Options& function) {
  if (function.type() != Options::Type::kString) {
    return json(R"({"name": "line"})")
        .with("options.offset", function.to_json());
  }
  const std::map<std::string, std::string> entries = {
      {"sum", R"({"name": "line", "options": {"slope": 1}})"},
      {"sum_squares", R"({"name": "l2"})"},
      {"sum_abs", R"({"name": "l1"})"}};
  return json(entries.at(function.as<std::string>()));
}

levin::Report known_report(const std::string& entries, const Step& step,
                           bool tracks) {
  return levin::Objective(json(R"({"regularizers": [)" + entries + "]}"),
                          Registry().add_path(fixture("line")).context(),
                          {.track_grad_norms = tracks})
      .compute({}, step);
}

/// The report for a base loss and terms of the form {name, fn, weight}.
levin::Report known_report(const Tensor& x, const Options& base,
                           const std::vector<Options>& terms, bool tracks) {
  std::string entries;
  for (const Options& term : terms) {
    entries += entries.empty() ? "" : ", ";
    entries += known_entry(term["fn"])
                   .with("as", term.get<std::string>("name"))
                   .with("weight", term["weight"].to_json())
                   .to_json();
  }
  return known_report(entries, {.loss = call_known(base, x), .output = x},
                      tracks);
}

void check_regularizer_row(const Options& row) {
  const auto kind = row.get<std::string>("kind");
  const auto name = kind.substr(0, kind.find('.'));
  const Options inputs = row["inputs"];

  Options options = json(row["options"].to_json());
  Batch data;
  if (inputs.contains("reference")) {
    data.set("reference", inputs.get<Tensor>("reference"));
    options = options.with(
        name == "consistency" ? "pair_field" : "reference_field", "reference");
  }
  if (inputs.contains("fn")) {
    options = options.with("loss_fn", inputs.get<std::string>("fn"));
  }

  for (const auto type : {torch::kDouble, torch::kFloat}) {
    const Tensor x = inputs.get<Tensor>("x").to(type).requires_grad_();
    const Tensor value = penalty(name, options.to_json(), x, data).value;
    check_known(row, kind == name ? value : gradient(value, x),
                row["expected"]);
  }
}

void check_grad_norm_row(const Options& row) {
  const Options function = row["inputs"]["fn"];
  const auto report = known_report(
      row["inputs"].get<Tensor>("x").requires_grad_(), function,
      {json(R"({"name": "term", "weight": 3})").with("fn", function.to_json())},
      /*tracks=*/true);
  check_known(row, report.term("term").grad_norm().value(), row["expected"]);
  check_known(row, report.base_grad_norm().value(), row["expected"]);
}

void check_pipeline_row(const Options& row) {
  const Options inputs = row["inputs"];
  const Options report =
      json(known_report(inputs.get<Tensor>("x").requires_grad_(),
                        inputs["base"], inputs["regularizers"].items(),
                        row["options"].get("track_grad_norms", false))
               .to_json());
  for (const auto& path : row["expected"].keys()) {
    Options value = report;
    std::istringstream keys(path);
    for (std::string key; std::getline(keys, key, '.');) {
      value = value[key];
    }
    check_known(row, value.as<Tensor>(), row["expected"][path]);
  }
}

void check_output_row(const Options& row) {
  // A line with the given value and slope at 0.
  const Options inputs = row["inputs"];
  const Options entry =
      known_entry(inputs["value"])
          .with("options.slope", inputs["grad_norm"].to_json())
          .with("weight", inputs["weight"].to_json());
  const auto report =
      known_report(entry.to_json(), {.output = variable("0")}, /*tracks=*/true);
  const Options term = json(report.term("line").to_json());
  for (const auto& key : row["expected"].keys()) {
    check_known(row, term.get<Tensor>(key), row["expected"][key]);
  }
}

void check_generator_row(const Options& row) {
  const auto loss = adversarial(echo(), row["options"].to_json());
  check_known(
      row,
      loss->forward(row["inputs"].get<Tensor>("fake_logits").to(device()))
          .value,
      row["expected"]);
}

void check_discriminator_row(const Options& row) {
  const auto loss = adversarial(echo(), row["options"].to_json());
  check_known(
      row,
      loss->train_adv(row["inputs"].get<Tensor>("fake_logits").to(device()),
                      row["inputs"].get<Tensor>("real_logits").to(device())),
      row["expected"]);
}

void check_feature_row(const Options& row) {
  const auto rows_as_layers = [](const Tensor& x) {
    return levin::NetworkOutput{.outputs = {x}, .features = {x.unbind()}};
  };
  const auto loss = adversarial(
      echo(rows_as_layers),
      json(R"({"feature_matching": 1})")
          .with("normalize_features", row["options"]["normalize"].to_json())
          .to_json());
  const Term term =
      loss->forward(row["inputs"].get<Tensor>("fake").to(device()),
                    row["inputs"].get<Tensor>("real").to(device()));
  check_known(row, metric_of(term, "feature_matching"), row["expected"]);
}

void check_global_average_row(const Options& row) {
  const auto metric = Registry().create<levin::GlobalAverageLoss>(
      "global_average_loss", row["options"]);
  const auto losses = row["inputs"].get<Tensor>("loss").to(device());
  const auto counts = row["inputs"].get<std::vector<int>>("num_measurements");
  for (size_t i = 0; i < counts.size(); ++i) {
    check_known(row, metric->forward(losses[i], counts[i]), row["expected"]);
  }
  check_known(row, metric->compute(), row["expected"]);
}

TEST_CASE("the values that the original systems assert") {
  const std::map<std::string, void (*)(const Options&)> checks = {
      {"grad_norm", check_grad_norm_row},
      {"pipeline", check_pipeline_row},
      {"regularizer_output", check_output_row},
      {"adv_generator", check_generator_row},
      {"adv_discriminator", check_discriminator_row},
      {"feature_matching", check_feature_row},
      {"global_average_loss", check_global_average_row}};

  const auto rows =
      Options::load(source_dir() / "tests/plugins/known_values.json").items();
  REQUIRE(rows.size() == 52);
  for (const Options& row : rows) {
    INFO(row.to_json());
    const auto found = checks.find(row.get<std::string>("kind"));
    CHECK_NOTHROW(
        (found == checks.end() ? check_regularizer_row : found->second)(row));
  }
}

}  // namespace
}  // namespace testing
