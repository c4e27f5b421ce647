// Small valid inputs, from which the fuzzer starts.
#pragma once

#include "engine/fuzz/target.h"

namespace inferlab::engine::fuzz {

std::vector<std::string> gguf_seeds(Folder scratch);
std::vector<std::string> model_seeds(Folder scratch);
std::vector<std::string> folder_seeds(Folder scratch);
std::vector<std::string> settings_seeds(Folder scratch);
std::vector<std::string> safetensors_seeds(Folder scratch);
std::vector<std::string> vocabulary_seeds(Folder scratch);
std::vector<std::string> tokenizer_json_seeds(Folder scratch);
std::vector<std::string> tokenizer_model_seeds(Folder scratch);

}  // namespace inferlab::engine::fuzz
