// levin.schema.json against what the Trainer and the plugins really read.
#include <regex>
#include <set>

#include <levin/loader/plugin_catalog.h>

#include "support/testing.h"

using namespace testing;

namespace {

using Keys = std::set<std::string>;

Options schema() {
  return Options::load(source_dir() / "framework/levin.schema.json");
}

Keys keys_of(const Options& object) {
  const auto keys = object["properties"].keys();
  return {keys.begin(), keys.end()};
}

/// The config after a fit, which holds the defaults that were taken.
Options resolved(const Options& config) {
  levin::Trainer trainer(config);
  Scalar model;
  trainer.fit(model, loader_of("[1]"));
  return json(trainer.config().to_json());
}

/// The quoted names that an error lists after `lead`.
Keys names_in_error(const Options& config, const std::string& lead) {
  std::string message;
  try {
    resolved(config);
  } catch (const levin::Error& error) {
    message = error.what();
  }
  REQUIRE_THAT(message, ContainsSubstring(lead));

  const auto list = message.substr(message.find(lead));
  const std::regex quoted("\"([^\"]+)\"");
  Keys names(std::sregex_token_iterator(list.begin(), list.end(), quoted, 1),
             {});
  names.erase("nonsense");
  return names;
}

/// Compares the keys and choices of the object at `place` with the schema's.
void check_object(const Options& config, const std::string& place,
                  const Options& described) {
  CAPTURE(place, config.to_json());
  CHECK(names_in_error(config.with(place + "nonsense", "1"), "unknown key") ==
        keys_of(described));

  for (const auto& key : keys_of(described)) {
    using List = std::vector<std::string>;
    if (const auto choices = described["properties"][key].find<List>("enum")) {
      // A name may be a plugin's, so its error lists what was found.
      CHECK(names_in_error(config.with(place + key, "nonsense"),
                           key == "name" ? "Found:" : "one of") ==
            Keys(choices->begin(), choices->end()));
    }
  }
}

void check_defaults(const Options& taken, const Options& described) {
  for (const auto& key : keys_of(described)) {
    const Options fallback = described["properties"][key]["default"];
    if (!fallback.has_value() || !taken.contains(key)) {
      continue;
    }
    CAPTURE(key);
    if (fallback.type() == Options::Type::kInteger ||
        fallback.type() == Options::Type::kNumber) {
      CHECK(taken.get<double>(key) == fallback.as<double>());
    } else {
      CHECK(taken[key].to_json() == fallback.to_json());
    }
  }
}

}  // namespace

TEST_CASE("the schema has the keys of each object, and no others") {
  const auto config = quiet(R"({
    "optimizer": {"name": "sgd"},
    "lr_scheduler": {"name": "plateau", "monitor": "train_loss"},
    "regularizers": [{"name": "l2"}],
    "metrics": [{"name": "global_average_loss"}],
    "callbacks": [{"name": "ema"}]})");
  const Options parts = schema()["properties"];

  check_object(config, "", schema());
  for (const std::string key : {"trainer", "optimizer", "lr_scheduler"}) {
    check_object(config, key + ".", parts[key]);
  }
  for (const std::string key : {"regularizers", "metrics", "callbacks"}) {
    check_object(config, key + "[0].", parts[key]["items"]);
  }
  CHECK(keys_of(parts["losses"]["items"]) ==
        keys_of(parts["regularizers"]["items"]));

  check_object(config.with("optimizer.groups", R"([{"parameters": "w"}])"),
               "optimizer.groups[0].",
               parts["optimizer"]["properties"]["groups"]["items"]);

  const levin::Trainer plain;
  check_defaults(json(plain.config().to_json())["trainer"], parts["trainer"]);
}

TEST_CASE("the schema has the options of each optimizer and scheduler") {
  const std::string part = GENERATE("optimizer", "lr_scheduler");
  const Options names = schema()["properties"][part]["properties"]["name"];

  for (const auto& name : names.get<std::vector<std::string>>("enum")) {
    if (levin::Registry().catalog()->list().contains(
            {levin::PluginKind::kOptimizer, name})) {
      continue;  // the next test covers plugins
    }
    const Options described = schema()["$defs"][name];
    auto config = quiet().with(part + ".name", name);
    for (const auto& required : described["required"].items()) {
      const auto key = required.as<std::string>();
      config = config.with(c10::str(part, ".options.", key),
                           key == "milestones" ? "[1]" : "1");
    }
    if (name == "plateau") {
      config = config.with("lr_scheduler.monitor", "train_loss");
    }
    check_object(config, part + ".options.", described);
    check_defaults(resolved(config)[part]["options"], described);
  }
}

TEST_CASE("the schema has the options of each shipped plugin") {
  const auto ask = [](const std::vector<std::string>& words) {
    std::vector<std::string> command = {build_dir() / "bin/levin", "plugins"};
    command.insert(command.end(), words.begin(), words.end());
    command.emplace_back("--json");
    return json(run(command).out);
  };

  const auto plugins = ask({"list"}).items();
  REQUIRE(plugins.size() > 20);
  for (const auto& plugin : plugins) {
    const auto name = plugin.get<std::string>("name");
    const Options described = schema()["$defs"][name];
    CAPTURE(name);

    Keys keys;
    Options defaults;
    for (const auto& option : ask({"show", name})["options"].items()) {
      const auto key = option.get<std::string>("name");
      keys.insert(key);
      defaults = defaults.with(key, option["default"].to_json());
    }
    CHECK(keys == keys_of(described));
    check_defaults(defaults, described);
  }
}
