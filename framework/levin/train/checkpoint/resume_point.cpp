#include <fmt/format.h>

#include <levin/train/checkpoint/resume_point.h>

namespace levin::detail {
namespace {

/// The version folder under `root` that holds a checkpoint, if one does.
std::optional<fs::path> run_folder_of(const Checkpoint& checkpoint,
                                      const fs::path& root) {
  const auto name = checkpoint.metadata.find(kFolderKey);
  if (name == checkpoint.metadata.end() || !version_of(name->second)) {
    return std::nullopt;
  }
  const auto folder = root / fs::path(name->second).filename();
  return fs::is_directory(folder) ? std::optional(folder) : std::nullopt;
}

/// `folder`, and those that the config has checkpoints saved to instead.
std::vector<fs::path> with_dirpaths(const fs::path& folder,
                                    const Options& config) {
  std::vector<fs::path> folders = {folder};
  for (const auto& spec : config["callbacks"].items()) {
    if (spec.get<std::string>("name") == "model_checkpoint") {
      if (const auto own = spec["options"].find<fs::path>("dirpath")) {
        folders.push_back(*own);
      }
    }
  }
  return folders;
}

}  // namespace

std::optional<Checkpoint> read_latest_state(const Environment& environment) {
  const Settings& settings = environment.settings;
  if (!settings.resume_path) {
    return read_newest_checkpoint(
        with_dirpaths(settings.root_dir, environment.config));
  }
  if (std::error_code ignored;
      !fs::is_regular_file(*settings.resume_path, ignored)) {
    const std::string path = settings.resume_path->string();
    const auto found = fs::is_directory(path, ignored)
                           ? fmt::format(R"("{}" is a folder)", path)
                           : fmt::format(R"(there is no file "{}")", path);
    environment.config["trainer"]["resume"].fail(
        found + R"(, expected a checkpoint's path or "auto")");
  }
  return read_checkpoint(*settings.resume_path);
}

std::optional<Checkpoint> find_resume_point(RunState& run) {
  const Settings& settings = run.settings;
  std::optional<Checkpoint> checkpoint;
  std::optional<fs::path> folder;
  if (run.group().rank() == 0) {
    if (settings.resume_path || settings.resumes_newest) {
      checkpoint = read_latest_state(run.environment);
    }
    folder = checkpoint ? run_folder_of(*checkpoint, settings.root_dir)
                        : std::nullopt;
  }

  // Going on in place from an older file would write over the later history.
  if (checkpoint && folder && settings.resume_path) {
    const auto files = list_checkpoints(with_dirpaths(*folder, run.config()));
    const auto newest =
        files.empty() ? Metadata() : read_safetensors_metadata(files.front());
    if (!newest.contains(kSavedAtKey) ||
        newest.at(kSavedAtKey) != std::to_string(checkpoint->saved_at())) {
      folder.reset();
    }
  }

  const auto path = run.group()
                        .all_gather(checkpoint ? checkpoint->path.string() : "")
                        .front();
  const auto in_place =
      run.group().all_gather(folder.value_or("").string()).front();
  if (!checkpoint && !path.empty()) {
    checkpoint = read_checkpoint(path);
  }
  if (!in_place.empty()) {
    run.folder = RunFolder(settings.root_dir, in_place);
    run.continues_in_place = true;
  }
  return checkpoint;
}

}  // namespace levin::detail
