#include "engine/text/sentencepiece_model.h"

#include <bit>

#include "engine/error.h"
#include "engine/files/mapped_file.h"

namespace inferlab::engine {
namespace {

constexpr const char* kDamaged = "not a SentencePiece model, or a damaged one";
constexpr size_t kLargestModel = 64 << 20;

// One field of a protocol buffer.
struct Field {
  uint64_t number = 0;
  uint64_t value = 0;      // of a number, or the bits of a float
  std::string_view bytes;  // of a string or a message
};

uint64_t read_varint(Cursor& in) {
  uint64_t value = 0;
  for (int shift = 0; shift < 64; shift += 7) {
    const auto byte = in.read<uint8_t>();
    value |= uint64_t{byte & 127U} << shift;
    if (byte < 128) return value;
  }
  throw Error("{}", kDamaged);
}

void for_each_field(std::string_view message, const auto& visit) {
  Cursor in(message);
  in.past_end = kDamaged;
  while (!in.rest().empty()) {
    const uint64_t tag = read_varint(in);
    Field field{tag >> 3, 0, {}};
    // clang-format off
    switch (tag & 7) {
      case 0:  field.value = read_varint(in); break;
      case 1:  field.value = in.read<uint64_t>(); break;
      case 2:  field.bytes = in.take(read_varint(in)); break;
      case 5:  field.value = in.read<uint32_t>(); break;
      default: throw Error("{}", kDamaged);
    }
    // clang-format on
    visit(field);
  }
}

// Field numbers, from sentencepiece_model.proto.
enum : uint8_t { kPiece = 1, kTrainer = 2, kNormalizer = 3 };
enum : uint8_t { kPieceText = 1, kPieceScore = 2, kPieceKind = 3 };
enum : uint8_t { kModelType = 3, kSpaceIsSuffix = 24, kUnknownId = 40, kBeginId = 41, kEndId = 42 };
enum : uint8_t { kCharacterMap = 2, kAddDummyPrefix = 3 };
constexpr uint64_t kBpeType = 2;

void read_piece(std::string_view message, Vocabulary& v) {
  if (v.tokens.size() == kMostTokens)
    throw Error("the vocabulary passes the limit of {} tokens", kMostTokens);
  v.tokens.emplace_back();
  v.scores.push_back(0);
  v.kinds.push_back(Vocabulary::kNormal);
  for_each_field(message, [&](const Field& field) {
    if (field.number == kPieceText) v.tokens.back() = field.bytes;
    if (field.number == kPieceScore)
      v.scores.back() = std::bit_cast<float>(static_cast<uint32_t>(field.value));
    // llama.cpp's converter leaves it to the list of added tokens to say which are user-defined.
    if (field.number == kPieceKind && field.value != Vocabulary::kUserDefined) {
      v.kinds.back() = static_cast<int32_t>(field.value);
    }
  });
}

}  // namespace

Vocabulary parse_sentencepiece_model(std::string_view bytes) {
  refuse_lfs_pointer(bytes);
  if (bytes.size() > kLargestModel)
    throw Error("the file is {} bytes long, and the limit is 64 MiB", bytes.size());
  Vocabulary v;
  v.sentencepiece = v.add_space_prefix = true;
  std::map<uint64_t, uint64_t> trainer{
      {kModelType, 1}, {kSpaceIsSuffix, 0}, {kUnknownId, 0}, {kBeginId, 1}, {kEndId, 2}};
  bool normalises = false;
  for_each_field(bytes, [&](const Field& part) {
    if (part.number == kPiece) read_piece(part.bytes, v);
    if (part.number != kTrainer && part.number != kNormalizer) return;
    for_each_field(part.bytes, [&](const Field& field) {
      if (part.number == kTrainer && trainer.contains(field.number)) trainer[field.number] = field.value;
      if (part.number == kNormalizer && field.number == kCharacterMap) normalises = !field.bytes.empty();
      if (part.number == kNormalizer && field.number == kAddDummyPrefix)
        v.add_space_prefix = field.value != 0;
    });
  });
  if (v.tokens.empty()) throw Error("{}", kDamaged);
  if (trainer[kModelType] != kBpeType) throw Error("only SentencePiece models of the BPE type are supported");
  if (normalises || trainer[kSpaceIsSuffix] != 0) {
    throw Error(
        "SentencePiece models that normalise their text, or end words with the space, are not supported");
  }
  for (const auto& [number, id] :
       {std::pair{kUnknownId, &v.unknown}, {kBeginId, &v.begin_of_text}, {kEndId, &v.end_of_text}}) {
    if (trainer[number] < v.tokens.size()) *id = static_cast<Token>(trainer[number]);
  }
  return v;
}

}  // namespace inferlab::engine
