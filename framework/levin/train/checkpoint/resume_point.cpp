#include <fmt/format.h>

#include <levin/train/checkpoint/resume_point.h>
#include <levin/train/log/run_folder.h>

namespace levin::detail {
namespace {

/// `folder`, and the folders that the config saves checkpoints to instead.
std::vector<fs::path> with_checkpoint_folders(const fs::path& folder,
                                              const RunConfig& config) {
  std::vector<fs::path> folders = {folder};
  std::ranges::copy(config.checkpoint_folders, std::back_inserter(folders));
  return folders;
}

bool is_newest_in(const Checkpoint& checkpoint,
                  const std::vector<fs::path>& folders) {
  const auto files = list_checkpoints(folders);
  const auto newest =
      files.empty() ? Metadata() : read_safetensors_metadata(files.front());
  return newest.contains(kSavedAtKey) &&
         newest.at(kSavedAtKey) == std::to_string(checkpoint.saved_at());
}

std::optional<fs::path> folder_that_wrote(const Checkpoint& checkpoint,
                                          const fs::path& root) {
  const auto text_at = [&](const char* key) {
    const auto found = checkpoint.metadata.find(key);
    return found == checkpoint.metadata.end() ? "" : found->second;
  };
  const std::string id = text_at(kFolderIdKey);
  fs::path named = root / fs::path(text_at(kFolderKey)).filename();
  if (is_run_folder(named) && fs::is_directory(named) &&
      (id.empty() || id_of(named) == id)) {
    return named;
  }

  std::error_code no_root_yet;
  for (const auto& entry : fs::directory_iterator(root, no_root_yet)) {
    if (!id.empty() && id_of(entry.path()) == id) {
      return entry.path();
    }
  }
  return std::nullopt;
}

/// The run folder in which a fit continues from this checkpoint, if any.
std::optional<fs::path> folder_to_continue(const Checkpoint& checkpoint,
                                           const RunConfig& config) {
  // The folder may have been renamed, and another may have its old name.
  fs::path own = checkpoint.path.parent_path().parent_path();
  if (std::error_code ignored;
      !config.trainer.resume.path && is_run_folder(own) &&
      fs::equivalent(own.parent_path(), config.trainer.default_root_dir,
                     ignored)) {
    return own;
  }

  auto folder = folder_that_wrote(checkpoint, config.trainer.default_root_dir);

  // Continuing from an older file would write over the later history.
  if (folder && config.trainer.resume.path &&
      !is_newest_in(checkpoint, with_checkpoint_folders(*folder, config))) {
    return std::nullopt;
  }
  return folder;
}

}  // namespace

std::optional<Checkpoint> read_latest_checkpoint(const RunConfig& config) {
  const std::optional<fs::path>& named = config.trainer.resume.path;
  if (!named) {
    return read_newest_checkpoint(
        with_checkpoint_folders(config.trainer.default_root_dir, config),
        config.trainer.shard_optimizer);
  }
  if (std::error_code ignored; !fs::is_regular_file(*named, ignored)) {
    const std::string path = named->string();
    const auto found = fs::is_directory(path, ignored)
                           ? fmt::format(R"("{}" is a folder)", path)
                           : fmt::format(R"(there is no file "{}")", path);
    config.trainer.keys["resume"].fail(
        found + R"(, expected a checkpoint's path or "auto")");
  }
  return read_checkpoint(*named, nullptr, config.trainer.shard_optimizer);
}

ResumePoint find_resume_point(const RunConfig& config, const Group& group) {
  const Resume& resume = config.trainer.resume;
  ResumePoint point;
  if (group.rank() == 0 && (resume.path || resume.from_newest)) {
    point.checkpoint = read_latest_checkpoint(config);
  }
  if (point.checkpoint) {
    point.folder = folder_to_continue(*point.checkpoint, config);
  }

  // Rank 0 decides for all.
  const auto path =
      group.all_gather(point.checkpoint ? point.checkpoint->path.string() : "")
          .front();
  const auto folder =
      group.all_gather(point.folder.value_or("").string()).front();
  if (!point.checkpoint && !path.empty()) {
    point.checkpoint =
        read_checkpoint(path, nullptr, config.trainer.shard_optimizer);
  }
  if (!folder.empty()) {
    point.folder = folder;
  }
  return point;
}

}  // namespace levin::detail
