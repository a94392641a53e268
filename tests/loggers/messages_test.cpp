#include "loggers/messages.h"

#include <atomic>
#include <thread>

#include "support/training.h"

using namespace testing;

TEST_CASE("a host takes the messages of a fit, and gives them back") {
  const TempDir root;
  const auto config = descending_in(root, R"({"trainer": {"resume": "auto"}})");
  Scalar model;
  Trainer(config).fit(model, ones(2));

  const CapturedErrors errors;
  std::vector<std::string> host_log;
  const auto previous = levin::set_message_handler(
      [&](levin::Severity severity, std::string_view message) {
        const bool is_notice = severity == levin::Severity::kNotice;
        host_log.push_back((is_notice ? "I " : "W ") + std::string(message));
      });
  Trainer(config.with("seed", "2")).fit(model, ones(2));
  levin::set_message_handler(previous);

  REQUIRE(host_log.size() == 2);
  CHECK(host_log[0].starts_with("W seed: 1 in the checkpoint, 2 now"));
  CHECK(host_log[1].starts_with("I resuming from"));
  CHECK(errors.text().empty());

  levin::warn("one");
  levin::notice("two");
  CHECK(host_log.size() == 2);
  CHECK_THAT(errors.text(), ContainsSubstring("levin: warning: one\n") &&
                                ContainsSubstring("levin: two\n"));
}

TEST_CASE("message handlers nest") {
  const Messages outer;
  {
    const Messages inner;
    levin::warn("inner");
    CHECK(inner.warnings == std::vector<std::string>{"inner"});
  }
  levin::warn("outer");
  CHECK(outer.warnings == std::vector<std::string>{"outer"});
}

TEST_CASE("no message is lost to a handler that misbehaves") {
  const Messages restores_the_handler;
  const CapturedErrors errors;
  int calls = 0;

  SECTION("it throws") {
    levin::set_message_handler([&](auto, auto) {
      ++calls;
      throw std::runtime_error("the log is closed");
    });
    levin::warn("first");
    levin::warn("second");
    CHECK(calls == 2);
    CHECK_THAT(errors.text(), ContainsSubstring("warning: first") &&
                                  ContainsSubstring("the log is closed"));
  }
  SECTION("it gives a message itself") {
    levin::set_message_handler([&](auto, auto) {
      ++calls;
      levin::warn("from inside");
    });
    levin::warn("first");
    CHECK(calls == 1);
    CHECK_THAT(errors.text(), ContainsSubstring("warning: from inside") &&
                                  !ContainsSubstring("first"));
  }
  SECTION("it removes itself") {
    levin::set_message_handler([&, own = std::string(99, 'x')](auto, auto) {
      levin::set_message_handler(nullptr);
      calls += own == std::string(99, 'x') ? 1 : 0;
    });
    levin::warn("first");
    levin::warn("second");
    CHECK(calls == 1);
    CHECK_THAT(errors.text(), ContainsSubstring("warning: second"));
  }
}

TEST_CASE("threads call the message handler one at a time") {
  const Messages restores_the_handler;
  std::atomic<int> inside = 0;
  std::atomic<int> overlaps = 0;
  std::atomic<int> calls = 0;
  const auto handler = [&](auto, auto) {
    overlaps += ++inside > 1 ? 1 : 0;
    std::this_thread::sleep_for(std::chrono::microseconds(50));
    --inside;
    ++calls;
  };
  levin::set_message_handler(handler);

  std::vector<std::jthread> threads(4);
  for (auto& thread : threads) {
    thread = std::jthread([&] {
      for (int i = 0; i < 100; ++i) {
        levin::notice("hello");
        levin::set_message_handler(handler);
      }
    });
  }
  threads.clear();
  CHECK(calls == 400);
  CHECK(overlaps == 0);
}

TEST_CASE("only what the config switches on prints past the handler") {
  std::set<std::string> printers;
  for (const char* folder :
       {"framework/levin", "plugins", "metrics", "regularizers"}) {
    for (const auto& entry :
         fs::recursive_directory_iterator(source_dir() / folder)) {
      const fs::path& file = entry.path();
      const bool is_code =
          file.extension() == ".cpp" || file.extension() == ".h";
      const std::string code = is_code ? read(file) : "";
      for (const char* word : {"::cerr", "::clog", "stderr", "TORCH_WARN"}) {
        if (code.find(word) != std::string::npos) {
          printers.insert(file.filename());
        }
      }
    }
  }
  CHECK(printers == std::set<std::string>{"error.cpp", "model_summary.cpp",
                                          "profiler.cpp", "progress_bar.cpp"});
}
