// Each supervised loss against PyTorch, or against its paper's rule.
#include "support/plugins.h"

using namespace testing;

namespace {

Term loss_of(std::string_view name, const Options& options,
             const Tensor& output, const Batch& data) {
  const Context context = float64_context();
  return context.create<levin::Loss>(name, options)
      ->compute(placed(data), output.to(device()), context);
}

}  // namespace

TEST_CASE("each loss has its peer's value and gradient") {
  const Options all = expected("losses");
  Batch data;
  for (const auto& name : all["data"].keys()) {
    const bool is_whole = std::set<std::string>{"labels", "padded", "flags",
                                                "pixels", "tokens", "region"}
                              .contains(name);
    data.set(name, all["data"].get<Tensor>(name).to(is_whole ? torch::kLong
                                                             : torch::kDouble));
  }

  std::set<std::string> names;
  for (const Options& one : all["cases"].items()) {
    const auto name = *names.insert(one.get<std::string>("name")).first;
    CAPTURE(name, one.get<std::string>("output"), one["options"].to_json());
    const Tensor output = data[one.get<std::string>("output")]
                              .to(device())
                              .clone()
                              .requires_grad_();

    const Tensor value =
        loss_of(name, json(one["options"].to_json()), output, data).value;
    CHECK(number(value) == near(one.get<double>("value")));
    CHECK(gap(gradient(value, output), one.get<Tensor>("gradient")) < 1e-12);
  }
  CHECK(names.size() == 8);
}

TEST_CASE(
    "a batch whose labels are all ignored has a loss of 0, and no slope") {
  const std::string name = GENERATE("cross_entropy", "focal", "dice");
  const Tensor output = variable("[[1, 2], [3, 5]]");

  const Tensor value =
      loss_of(name, {}, output, {{"y", torch::tensor({-100, -100})}}).value;

  CHECK(number(value) == 0);
  CHECK(gap(gradient(value, output), torch::zeros({2, 2})) == 0);
}

TEST_CASE("a label that is no class never gives a number") {
  const std::string name = GENERATE("cross_entropy", "focal", "dice");
  const double label = GENERATE(2.0, -1.0, 0.5);
  const auto compute = [&] {
    return number(loss_of(name, {}, numbers("[[1, 2], [3, 5], [0, 1]]"),
                          {{"y", torch::tensor({0.0, label, 1.0})}})
                      .value);
  };

  if (device().is_cpu()) {
    CHECK_THROWS_WITH(
        compute(),
        ContainsSubstring(
            "is out of bounds. A label must be a whole number from 0 to 1"));
  } else {
    CHECK(std::isnan(compute()));
  }
}

TEST_CASE("a probability above 1 never gives a number") {
  const auto compute = [&] {
    return number(loss_of("binary_cross_entropy", json(R"({"input": "probs"})"),
                          numbers("[0.5, 1.5]"), {{"y", numbers("[0, 1]")}})
                      .value);
  };
  if (device().is_cpu()) {
    CHECK_THROWS_WITH(compute(), ContainsSubstring("between 0 and 1"));
  } else {
    CHECK(std::isnan(compute()));
  }
}

TEST_CASE("shapes that do not fit are errors, and nothing is broadcast") {
  const auto error = [](const char* name, const char* options,
                        at::IntArrayRef output, at::IntArrayRef target) {
    try {
      loss_of(name, json(options), torch::zeros(output, torch::kDouble),
              {{"y", torch::zeros(target, torch::kLong)}});
    } catch (const levin::Error& thrown) {
      return std::string(thrown.what());
    }
    return std::string("no error");
  };

  CHECK_THAT(error("mse", "{}", {4, 3}, {3}),
             ContainsSubstring(
                 R"("y" has the shape [3], expected the output's, [4, 3])"));
  CHECK_THAT(error("cross_entropy", "{}", {4, 3}, {5}),
             ContainsSubstring("the labels have the shape [5]"));
  CHECK_THAT(error("cross_entropy", "{}", {4, 1}, {4}),
             ContainsSubstring("use binary_cross_entropy"));
  CHECK_THAT(error("cross_entropy", "{}", {2, 3, 3}, {2, 3}),
             ContainsSubstring(R"(Set "class_dim")"));
  CHECK(error("cross_entropy", R"({"class_dim": -1})", {2, 3, 3}, {2, 3}) ==
        "no error");
  CHECK(error("cross_entropy", "{}", {4, 3}, {4, 1}) == "no error");
  CHECK_THAT(error("cross_entropy", R"({"weight": [1, 2]})", {4, 3}, {4}),
             ContainsSubstring("has 2 numbers"));
  CHECK_THAT(error("cross_entropy", "{}", {2, 1, 4, 4}, {2, 4, 4}),
             ContainsSubstring("use binary_cross_entropy"));
  CHECK_THAT(error("binary_cross_entropy", R"({"weight": [1, 2, 3]})",
                   {2, 3, 3, 3}, {2, 3, 3, 3}),
             ContainsSubstring(R"(Set "class_dim")"));
  CHECK_THAT(error("focal", R"({"alpha": 0.5})", {4, 3}, {4}),
             ContainsSubstring(R"(Use "weight")"));
}

TEST_CASE("a loss remembers where the classes are, also after a resume") {
  const Context context = float64_context();
  const auto compute = [&](levin::Loss& loss, int64_t tokens) {
    return number(
        loss.compute(
                placed(Batch{{"y", torch::zeros({2, tokens}, torch::kLong)}}),
                torch::zeros({2, tokens, 3}, context.tensor_options()), context)
            .value);
  };
  const auto first = context.create<levin::Loss>("cross_entropy");
  compute(*first, 5);
  levin::StateDict state;
  first->save(state);

  const auto second = context.create<levin::Loss>("cross_entropy");
  second->load(state);
  CHECK(compute(*second, 3) == near(std::log(3)));
}
