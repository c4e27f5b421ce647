#include "engine/convert/hugging_face.h"

#include "engine/files/json.h"
#include "engine/text/folder_tokenizer.h"

namespace inferlab::engine {

Source read_hugging_face(const std::filesystem::path& folder) {
  FolderSettings settings;
  with_json(folder / "config.json", [&](const nlohmann::json& file) { settings = read_settings(file); });
  Source source{settings.config, {}, {}, {}, settings.rope_factors};
  read_weights(folder, settings, source);
  write_config(source.config, source.metadata);
  read_folder_tokenizer(folder, source.config.vocabulary, source.metadata);
  return source;
}

}  // namespace inferlab::engine
