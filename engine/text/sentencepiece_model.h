#pragma once

#include "engine/text/vocabulary.h"

namespace inferlab::engine {

// The vocabulary in the bytes of a tokenizer.model: SentencePiece's ModelProto, of the BPE type.
Vocabulary parse_sentencepiece_model(std::string_view bytes);

}  // namespace inferlab::engine
