#pragma once

#include <filesystem>

#include "engine/files/metadata.h"

namespace inferlab::engine {

// Sets the tokenizer.* keys, chat templates included, from a Hugging Face folder's tokenizer.json or
// tokenizer.model and the settings beside them. The vocabulary is padded to the model's size. Errors begin
// with a path.
void read_folder_tokenizer(const std::filesystem::path& folder, size_t vocabulary_size, Metadata& metadata);

}  // namespace inferlab::engine
