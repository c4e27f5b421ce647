// Encodes or decodes standard input, for the checks against other programs' encoders and decoders.
//   format-filter decode FORMAT   blocks in, f32 values out
//   format-filter encode FORMAT   f32 values in, blocks out
//   format-filter weigh FORMAT    the same, with as many weights after the values
#include <fmt/format.h>

#include <cstring>
#include <iostream>
#include <sstream>
#include <vector>

#include "kernels/formats/format.h"

int main(int argc, char** argv) {
  const auto* format = argc == 3 ? inferlab::kernels::find_format(argv[2]) : nullptr;
  const std::string_view action = argc == 3 ? argv[1] : "";
  if (format == nullptr || (action != "decode" && action != "encode" && action != "weigh")) {
    fmt::print(stderr, "usage: format-filter decode|encode|weigh FORMAT\n");
    return 2;
  }
  std::ios::sync_with_stdio(false);
  std::ostringstream stream;
  stream << std::cin.rdbuf();
  const std::span input = std::as_bytes(std::span(stream.view()));
  const size_t value_bytes = sizeof(float) * (action == "weigh" ? 2 : 1);
  const size_t unit = action == "decode" ? format->block_bytes : format->block_values * value_bytes;
  if (input.empty() || input.size() % unit != 0) {
    fmt::print(stderr, "the input must be one or more blocks of {} bytes\n", unit);
    return 2;
  }
  const size_t count = input.size() / unit * format->block_values;
  std::vector<float> values(action == "weigh" ? 2 * count : count);
  if (action == "decode") {
    format->decode(input.data(), values);
    return std::fwrite(values.data(), sizeof(float), count, stdout) == count ? 0 : 1;
  }
  std::memcpy(values.data(), input.data(), input.size());
  std::vector<std::byte> blocks(format->bytes(count));
  format->encode(std::span(values).first(count), blocks.data(), std::span(values).subspan(count));
  return std::fwrite(blocks.data(), 1, blocks.size(), stdout) == blocks.size() ? 0 : 1;
}
