#include <levin/train/monitor.h>
#include <levin/train/resume_point.h>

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

}  // namespace

std::optional<Checkpoint> find_resume_point(RunState& run) {
  const Settings& settings = run.settings;
  std::vector<fs::path> own_folders;
  for (const Monitor* monitor : run.callbacks.monitors()) {
    if (const auto folder = monitor->own_folder()) {
      own_folders.push_back(*folder);
    }
  }
  const auto with_own = [&](const fs::path& folder) {
    auto folders = own_folders;
    folders.push_back(folder);
    return folders;
  };

  std::optional<Checkpoint> checkpoint;
  std::optional<fs::path> folder;
  if (run.group().rank() == 0) {
    if (settings.resume_path) {
      checkpoint = read_checkpoint(*settings.resume_path);
    } else if (settings.resumes_newest) {
      checkpoint = read_newest_checkpoint(with_own(settings.root_dir));
    }
    folder = checkpoint ? run_folder_of(*checkpoint, settings.root_dir)
                        : std::nullopt;
  }

  // Going on in place from an older file would write over the later history.
  if (checkpoint && folder && settings.resume_path) {
    const auto files = list_checkpoints(with_own(*folder));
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
