#include <fmt/format.h>

#include <levin/core/error.h>
#include <levin/io/pt2_archive.h>
#include <levin/models/model_file.h>
#include <levin/support/file.h>

namespace levin::detail {

namespace {

constexpr std::string_view kExpectedFile =
    "Expected the result of torch.export.save, or of torch.jit.save";

ModelFile read_either_kind(const fs::path& path) {
  TorchArchive archive(path);
  if (is_pt2(archive)) {
    return read_pt2(archive, path);
  }
  if (archive.has_record("constants.pkl")) {
    return read_torchscript(archive, path);
  }
  if (archive.has_record("data.pkl")) {
    throw Error(fmt::format("torch.save wrote it, so it has no graph. {}",
                            kExpectedFile));
  }
  throw Error(
      "it has no graph that Levin knows. Export the model again with PyTorch "
      "2.9 or later");
}

}  // namespace

void Computation::warn_about_mode(bool is_training,
                                  const fs::path& file) const {
  const std::string& warning =
      is_training ? warnings_.for_training : warnings_.for_eval;
  if (!warning.empty()) {
    std::call_once(is_training ? has_trained_ : has_evaluated_,
                   [&] { warn(file.string() + ": " + warning); });
  }
}

at::Tensor ModelFile::typical_weight() const {
  for (const auto& [name, kind, value] : tensors) {
    if (kind == ModelTensor::Kind::kParameter && value.is_floating_point()) {
      return value;
    }
  }
  return {};
}

ModelFile read_model_file(const fs::path& path) {
  std::string start(4, '\0');
  File(path, File::Mode::kRead).read_some(start.data(), start.size());
  if (start != "PK\x03\x04") {
    throw Error(
        fmt::format("{}: is not a zip file. {}", path.string(), kExpectedFile));
  }

  try {
    // Autograd could not use tensors that were made in inference mode.
    const c10::InferenceMode plain_tensors(false);
    ModelFile file = read_either_kind(path);
    if (const at::Tensor weight = file.typical_weight(); weight.defined()) {
      file.saved_type = weight.scalar_type();
    }
    return file;
  } catch (const std::exception& error) {
    throw Error(fmt::format("{}: cannot be read as a model: {}", path.string(),
                            message_of(error)));
  }
}

std::pair<std::string, std::string> split_last_name(const std::string& dotted) {
  const size_t dot = dotted.rfind('.');
  if (dot == std::string::npos) {
    return {"", dotted};
  }
  return {dotted.substr(0, dot), dotted.substr(dot + 1)};
}

std::string join_names(const std::string& outer, const std::string& inner) {
  return outer.empty() ? inner : outer + "." + inner;
}

}  // namespace levin::detail
