// The mlflow logger, when its server is slow, dead or unwilling.
#include "loggers/mlflow_setup.h"

using namespace testing;

namespace {

using Answer = std::optional<HttpReply>;

bool has_metrics(const HttpRequest& request) {
  return request.body.find(R"("metrics":)") != std::string::npos;
}

}  // namespace

TEST_CASE_METHOD(MlflowSetup, "every request is tried again, in silence") {
  const int status = GENERATE(429, 500, 503);
  server.start([status, count = 0](const HttpRequest&) mutable {
    return count++ % 2 == 0 ? Answer({.status = status}) : std::nullopt;
  });
  fit(config());
  CHECK(only_run().steps("train_loss_step") == steps_until(3));
  CHECK(only_run().status == "FINISHED");
  CHECK(messages.warnings.empty());
}

TEST_CASE_METHOD(MlflowSetup, "the pauses grow, or are what the server asks") {
  const auto [headers, failures, least] =
      GENERATE(table<const char*, int, double>(
          {{"", 4, 0.25 + 0.5 + 1}, {"Retry-After: 2\r\n", 1, 2}}));
  server.start([headers, left = failures](const HttpRequest&) mutable {
    return left-- > 0 ? Answer({.status = 429, .headers = headers})
                      : std::nullopt;
  });
  CHECK(seconds_for([&] { fit(config()); }) >= least);
  CHECK(only_run().status == "FINISHED");
}

TEST_CASE_METHOD(MlflowSetup, "a lost answer does not make a second run") {
  server.start([this](const HttpRequest& request) -> Answer {
    const HttpReply reply = server.carry_out(request);
    return request.path.ends_with("runs/create") ? HttpReply{.status = 0}
                                                 : reply;
  });
  fit(config());
  CHECK(only_run().steps("train_loss_step") == steps_until(3));
  CHECK(messages.warnings.empty());
}

TEST_CASE_METHOD(MlflowSetup, "a dead or hung server costs a bounded wait") {
  if (GENERATE(false, true)) {
    server.hang();
  }
  const Options settings = config(R"({"shutdown_timeout": 0.3})");
  Scalar model;

  // A request would only time out after 60 seconds.
  SECTION("under a Trainer") {
    CHECK(seconds_for([&] {
            Trainer trainer(settings);
            trainer.fit(model, ones(50));
            trainer.validate(model, ones(1));
          }) < 20);
    REQUIRE(messages.notices.size() == 1);
    CHECK_THAT(messages.notices[0], ContainsSubstring("2 values and 0 files"));
  }
  SECTION("under a Stepper that is not finished") {
    const double seconds = seconds_for([&] {
      levin::Stepper stepper(model, settings);
      for (int i = 0; i < 50; ++i) {
        take_step(stepper);
      }
    });
    CHECK(seconds < 20);
  }
  CHECK(model.value() == -50);
  REQUIRE(messages.warnings.size() == 1);
  CHECK_THAT(messages.warnings[0], ContainsSubstring(server.uri()) &&
                                       ContainsSubstring("did not arrive"));
}

TEST_CASE_METHOD(MlflowSetup, "a server that comes up late gets everything") {
  Scalar model;
  levin::Stepper stepper(model, config());
  wait_until([&] {
    take_step(stepper);
    return !messages.warnings.empty();
  });
  server.start();
  stepper.finish();

  CHECK(only_run().steps("train_loss_step") ==
        steps_until(stepper.global_step()));
  REQUIRE(messages.warnings.size() == 1);
  CHECK_THAT(messages.warnings[0], ContainsSubstring("there is no answer"));
  CHECK(messages.notices.empty());
}

TEST_CASE_METHOD(MlflowSetup, "a request that hangs is tried again") {
  server.start([is_first = true](const HttpRequest&) mutable {
    if (std::exchange(is_first, false)) {
      std::this_thread::sleep_for(std::chrono::seconds(3));
    }
    return Answer();
  });
  fit(config(R"({"request_timeout": 2})"));
  CHECK(server.requests("get-by-name").size() >= 3);  // else it would be 2
  CHECK(only_run().steps("train_loss_step") == steps_until(3));
}

TEST_CASE_METHOD(MlflowSetup, "a full queue keeps the newest values") {
  server.hang();
  Scalar model;
  levin::Stepper stepper(model, config(R"({"queue_size": 4})"));
  for (int i = 0; i < 10; ++i) {
    take_step(stepper);  // it logs the loss and the epoch
  }
  server.start();
  stepper.finish();

  CHECK(only_run().steps("train_loss_step") == std::vector<int64_t>{8, 9});
  REQUIRE(messages.warnings.size() == 1);
  CHECK_THAT(messages.warnings[0], ContainsSubstring("the queue is full"));
  REQUIRE(messages.notices.size() == 1);
  CHECK_THAT(messages.notices[0], ContainsSubstring("16 values and 0 files"));
}

TEST_CASE_METHOD(MlflowSetup, "a backlog leaves time for the run's status") {
  server.start([](const HttpRequest& request) {
    if (request.method == "PUT") {
      std::this_thread::sleep_for(std::chrono::milliseconds(100));
    }
    return Answer();
  });
  Scalar model;
  levin::Stepper stepper(model, config(R"({"shutdown_timeout": 4})"));
  for (int i = 0; i < 1000; ++i) {
    stepper.run().log_text("sample", "text");
  }
  CHECK(seconds_for([&] { stepper.finish(); }) < 20);
  CHECK(only_run().status == "FINISHED");
  REQUIRE(messages.warnings.size() == 1);
  CHECK_THAT(messages.warnings[0], ContainsSubstring("shutdown_timeout"));
}

TEST_CASE_METHOD(MlflowSetup, "what the server refuses holds nothing else up") {
  std::string problem;
  SECTION("the params") {
    problem = "no params today";
    server.start([problem](const HttpRequest& request) -> Answer {
      if (request.path.ends_with("log-batch") && !has_metrics(request)) {
        return MockMlflow::refusal(400, "BAD_REQUEST", problem);
      }
      return std::nullopt;
    });
  }
  SECTION("a file, again and again") {
    problem = "HTTP 500";
    server.start([](const HttpRequest& request) {
      return request.method == "PUT" ? Answer({.status = 500}) : std::nullopt;
    });
  }
  SECTION("all files, which it keeps elsewhere") {
    problem = "not served by the tracking server";
    server.artifact_root = (root / "artifacts").string();
    server.start();
  }

  Scalar model;
  levin::Stepper stepper(model, config());
  stepper.run().log_text("sample", "text");
  take_step(stepper);
  stepper.finish();
  CHECK(only_run().steps("train_loss_step") == steps_until(1));
  CHECK(only_run().status == "FINISHED");
  REQUIRE(messages.warnings.size() == 1);
  CHECK_THAT(messages.warnings[0], ContainsSubstring(problem));
}

TEST_CASE_METHOD(MlflowSetup, "a server that is not MLflow gets a warning") {
  const std::string body = GENERATE("<html>", "{}", R"({"experiment": 3})");
  server.start([body](const HttpRequest&) { return Answer({.body = body}); });
  CHECK(seconds_for([&] { fit(config()); }) < 50);
  REQUIRE(messages.warnings.size() == 1);
  CHECK_THAT(messages.warnings[0], ContainsSubstring("not one of MLflow's"));
}
