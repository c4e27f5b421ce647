#include "engine/text/utf8.h"

namespace inferlab::engine {

void append_utf8(std::string& out, uint32_t code_point) {
  if (code_point < 0x80) return out.push_back(static_cast<char>(code_point));
  int more = code_point < 0x800 ? 1 : code_point < 0x10000 ? 2 : 3;
  out += static_cast<char>(0xff80 >> more | code_point >> 6 * more);
  while (more-- > 0) out += static_cast<char>(0x80 | (code_point >> 6 * more & 63));
}

std::string mend_utf8(std::string_view text) {
  std::string out;
  out.reserve(text.size());
  for (size_t at = 0; at < text.size();) {
    const auto lead = static_cast<unsigned char>(text[at]);
    const size_t length = utf8_length(lead);
    bool whole = lead < 0x80 || (length > 1 && lead < 0xf8 && length <= text.size() - at);
    uint32_t point = length == 1 ? lead : lead & 0x7f >> length;
    for (size_t i = 1; whole && i < length; ++i) {
      whole = (text[at + i] & 0xc0) == 0x80;
      point = point << 6 | (text[at + i] & 63);
    }
    whole = whole && point <= 0x10ffff;
    append_utf8(out, whole ? point : 0xfffd);
    at += whole ? length : 1;
  }
  return out;
}

std::string replace_all(std::string_view text, std::string_view from, std::string_view to) {
  std::string out;
  for (size_t at = text.find(from); at != std::string_view::npos; at = text.find(from)) {
    out.append(text.substr(0, at)).append(to);
    text.remove_prefix(at + from.size());
  }
  out += text;
  return out;
}

}  // namespace inferlab::engine
