#pragma once

#include <algorithm>

#include <ATen/core/function_schema.h>

#include <levin/core/error.h>

namespace levin::detail {

/// Throws unless a model from a file may call this operator. LibTorch's own
/// name a path "filename". For those of other libraries, any text could be a
/// path.
inline void check_touches_no_files(const c10::FunctionSchema& schema) {
  const bool is_libtorchs = schema.name().starts_with("aten::");
  for (const c10::Argument& argument : schema.arguments()) {
    if (is_libtorchs
            ? argument.name() == "filename"
            : argument.type()->str().find("str") != std::string::npos) {
      throw Error("it calls " + schema.name() + ", whose argument \"" +
                  argument.name() +
                  "\" could name a file. Levin calls no such operation, so "
                  "move it out of the model");
    }
  }
}

}  // namespace levin::detail
