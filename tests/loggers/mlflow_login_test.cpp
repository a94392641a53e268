// Where the mlflow logger finds its server, and how it keeps a secret.
#include "loggers/mlflow_setup.h"

using namespace testing;

namespace {

constexpr const char* kSecret = "open sesame";

// RFC 7617 has this example for the user "Aladdin".
constexpr const char* kEncodedSecret = "QWxhZGRpbjpvcGVuIHNlc2FtZQ==";

void check_no_secret_in(const std::string& text) {
  CHECK(text.find("sesame") == std::string::npos);
  CHECK(text.find(kEncodedSecret) == std::string::npos);
}

void check_no_secret_under(const TempDir& root) {
  for (const auto& entry : fs::recursive_directory_iterator(root.path())) {
    CAPTURE(entry.path());
    check_no_secret_in(entry.is_regular_file() ? read(entry) : "");
  }
}

}  // namespace

TEST_CASE_METHOD(MlflowSetup, "credentials go into a header and nowhere else") {
  std::string header = std::string("Basic ") + kEncodedSecret;
  SECTION("a token") {
    set_variable("MLFLOW_TRACKING_TOKEN", "open-sesame");
    header = "Bearer open-sesame";
  }
  SECTION("a user and a password") {
    set_variable("MLFLOW_TRACKING_USERNAME", "Aladdin");
    set_variable("MLFLOW_TRACKING_PASSWORD", kSecret);
  }
  SECTION("a URI with both") {
    set_variable("MLFLOW_TRACKING_URI",
                 "http://Aladdin:open%20sesame@" + server.address() + "/");
  }

  // This server repeats the header in an error, which makes the logger warn.
  server.start([](const HttpRequest& request) -> std::optional<HttpReply> {
    if (request.path.ends_with("runs/update")) {
      return MockMlflow::refusal(400, "BAD_REQUEST", request.authorization);
    }
    return std::nullopt;
  });
  fit(config());

  CHECK(only_run().steps("train_loss_step") == steps_until(3));
  for (const HttpRequest& request : server.requests()) {
    CHECK(request.authorization == header);
    check_no_secret_in(request.body);
  }
  REQUIRE(messages.warnings.size() == 1);
  check_no_secret_in(messages.warnings[0]);
  REQUIRE(fs::exists(root / "version_0/checkpoints/last.ckpt"));
  check_no_secret_under(root);
}

TEST_CASE_METHOD(MlflowSetup, "a refused login warns, and is not waited for") {
  server.start([](const HttpRequest&) { return HttpReply{.status = 401}; });
  CHECK(seconds_for([&] { fit(config()); }) < 50);
  REQUIRE(messages.warnings.size() == 1);
  CHECK_THAT(messages.warnings[0], ContainsSubstring("MLFLOW_TRACKING_TOKEN"));
}

TEST_CASE_METHOD(MlflowSetup, "a redirect is not followed") {
  MockMlflow other;
  other.start();
  server.start([uri = other.uri()](const HttpRequest& request) {
    return HttpReply{.status = 307,
                     .headers = "Location: " + uri + request.path + "\r\n"};
  });
  fit(config());
  CHECK(other.requests().empty());
  REQUIRE(messages.warnings.size() == 1);
  CHECK_THAT(messages.warnings[0], ContainsSubstring("HTTP 307"));
}

TEST_CASE_METHOD(MlflowSetup, "the options win over the environment") {
  MockMlflow named;
  named.start();
  server.start();
  set_variable("MLFLOW_EXPERIMENT_NAME", "from the environment");
  fit(config());
  fit(config(
      Json{{"tracking_uri", named.uri()}, {"experiment_name", "own"}}.dump()));

  CHECK(only_run().experiment == "from the environment");
  CHECK(named.runs().at(0).experiment == "own");
}

TEST_CASE_METHOD(MlflowSetup, "a bad login stops the run before it writes") {
  server.start();
  Json options = Json::object();
  std::string problem;

  SECTION("there is no URI") {
    ::unsetenv("MLFLOW_TRACKING_URI");
    problem = R"("tracking_uri", or MLFLOW_TRACKING_URI)";
  }
  SECTION("the config's URI has a password") {
    options["tracking_uri"] = "http://Aladdin:sesame@" + server.address();
    problem = "tracking_uri: holds credentials";
  }
  SECTION("the config's URI has a query") {
    options["tracking_uri"] = server.uri() + "?token=sesame";
    problem = "tracking_uri: expected http";
  }
  SECTION("the config has a token") {
    options["token"] = kSecret;
    problem = "token";
  }
  SECTION("the URI is not one of HTTP") {
    set_variable("MLFLOW_TRACKING_URI",
                 "mysql://Aladdin:sesame@" + server.address());
    problem = "MLFLOW_TRACKING_URI: expected http";
  }
  SECTION("a password with a slash looks like a path") {
    set_variable("MLFLOW_TRACKING_URI",
                 server.uri() + "/sesame@" + server.address());
    problem = "MLFLOW_TRACKING_URI: expected http";
  }
  SECTION("the token has a line break") {
    set_variable("MLFLOW_TRACKING_TOKEN", "sesame\n");
    problem = "line break";
  }
  SECTION("there is a password without a user") {
    set_variable("MLFLOW_TRACKING_PASSWORD", kSecret);
    problem = "both or neither";
  }

  CHECK_THROWS_WITH(fit(config(options.dump())),
                    ContainsSubstring(problem) && !ContainsSubstring("sesame"));
  CHECK(files_in(root.path()).empty());
  CHECK(server.requests().empty());
}

TEST_CASE_METHOD(MlflowSetup, "a prediction needs no server") {
  ::unsetenv("MLFLOW_TRACKING_URI");
  struct Predictor : Scalar {
    Step predict_step(const Batch& batch) override { return step(batch); }
  } model;
  CHECK(Trainer(config()).predict(model, ones(2)).numel() == 2);
  CHECK(files_in(root.path()).empty());
}
