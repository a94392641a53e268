#pragma once

#include <string>
#include <vector>

#include <levin/levin.h>

/// Reads the command line of a program that owns its loop:
/// config.json [--key=value ...]
inline levin::Options config_from(int argc, char** argv) {
  const std::vector<std::string> words(argv + 1, argv + argc);
  auto config = levin::Options::load(words.empty() ? "config.json" : words[0]);

  for (size_t i = 1; i < words.size(); ++i) {
    const size_t equals = words[i].find('=');
    if (!words[i].starts_with("--") || equals == std::string::npos) {
      throw levin::Error("expected --key=value, found " + words[i]);
    }
    config = config.with(words[i].substr(2, equals - 2),
                         words[i].substr(equals + 1));
  }
  return config;
}
