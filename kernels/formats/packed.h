// How blocks store their codes and scales. Each store has at() for the reference decoder, unpack() for
// speed, and pack().
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>

namespace inferlab::kernels {

// Bits [place, place + bits) of every number. A run of consecutive numbers takes the lowest bits of `run`
// bytes; the next run takes the bits above those, and so on until the bytes are full.
struct Plane {
  size_t bits;
  size_t run;
  size_t place = 0;
};

// Small unsigned numbers, as one plane after another.
template <size_t Count, Plane... Planes>
struct Packed {
  std::array<uint8_t, Count*(Planes.bits + ...) / 8> bytes;

  // Number `first + i`. So that loops over i vectorise, a run that is longer than 1 must hold both.
  [[nodiscard]] int at(size_t first, size_t i = 0) const {
    int number = 0;
    each_plane([&]<Plane P>(size_t start) {
      const size_t run = first / P.run + (P.run == 1 ? i : 0);
      const size_t byte = run * P.bits / 8 * P.run + (P.run == 1 ? 0 : first % P.run + i);
      number |= (bytes[start + byte] >> (run * P.bits % 8) & ((1 << P.bits) - 1)) << P.place;
    });
    return number;
  }

  [[nodiscard]] std::array<uint8_t, Count> unpack() const {
    std::array<uint8_t, Count> numbers{};
    each_plane([&]<Plane P>(size_t start) {
      if constexpr (P.bits == 1 && P.run == 1) {
        spread_bits(&bytes[start], P.place, numbers);
      } else {
#pragma GCC unroll 16
        for (size_t run = 0; run < Count / P.run; ++run) {
#pragma GCC unroll 1
          for (size_t i = 0; i < P.run; ++i) {
            const uint8_t low = bytes[start + run * P.bits / 8 * P.run + i] >> (run * P.bits % 8);
            numbers[run * P.run + i] |= static_cast<uint8_t>((low & ((1 << P.bits) - 1)) << P.place);
          }
        }
      }
    });
    return numbers;
  }

  void pack(const uint8_t* numbers) {
    decltype(bytes) out{};
    each_plane([&]<Plane P>(size_t start) {
#pragma GCC unroll 32
      for (size_t run = 0; run < Count / P.run; ++run) {
#pragma GCC unroll 1
        for (size_t i = 0; i < P.run; ++i) {
          const uint8_t part = numbers[run * P.run + i] >> P.place & ((1 << P.bits) - 1);
          out[start + run * P.bits / 8 * P.run + i] |= static_cast<uint8_t>(part << (run * P.bits % 8));
        }
      }
    });
    bytes = out;
  }

 private:
  [[gnu::always_inline]] static void each_plane(auto visit) {
    size_t start = 0;
    ((visit.template operator()<Planes>(start), start += Count * Planes.bits / 8), ...);
  }

  static void spread_bits(const uint8_t* bits, size_t place, std::array<uint8_t, Count>& numbers) {
    constexpr uint64_t kEachByte = 0x0101010101010101;
    std::array<uint64_t, Count / 8> eights{};
    std::memcpy(eights.data(), numbers.data(), Count);
    for (size_t i = 0; i < eights.size(); ++i) {
      // Byte j keeps bit j alone; adding 127 carries any such bit to the top of its byte.
      const uint64_t spread = (bits[i] * kEachByte & 0x8040201008040201) + 127 * kEachByte;
      eights[i] |= (spread >> 7 & kEachByte) << place;
    }
    std::memcpy(numbers.data(), eights.data(), Count);
  }
};

// The codes of the formats with 32 values in a block.
using FourBitCodes = Packed<32, Plane{4, 16}>;
using FiveBitCodes = Packed<32, Plane{1, 1, 4}, Plane{4, 16}>;

// Numbers in [0, 256), each stored less 128 in a signed byte.
template <size_t Count>
struct SignedBytes {
  std::array<int8_t, Count> bytes;

  [[nodiscard]] int at(size_t first, size_t i = 0) const { return bytes[first + i] + 128; }

  [[nodiscard]] std::array<uint8_t, Count> unpack() const {
    std::array<uint8_t, Count> numbers{};
    for (size_t i = 0; i < Count; ++i) numbers[i] = static_cast<uint8_t>(bytes[i]) ^ 128;
    return numbers;
  }

  void pack(const uint8_t* numbers) {
    for (size_t i = 0; i < Count; ++i) bytes[i] = static_cast<int8_t>(numbers[i] - 128);
  }
};

// Eight six-bit scales, then eight mins. Bytes 0-3: scales 0-3. Bytes 4-7: mins 0-3. Bytes 8-11: the low
// nibbles of scales and mins 4-7, whose top two bits sit above the six-bit values of bytes 0-7.
struct ScalesAndMins {
  std::array<uint8_t, 12> bytes;

  [[nodiscard]] int at(size_t index) const {
    const size_t shift = index / 8 * 4;
    const int own = bytes[shift + index % 4];
    return index % 8 < 4 ? own & 63 : (bytes[8 + index % 4] >> shift & 15) | own >> 6 << 4;
  }

  [[nodiscard]] std::array<uint8_t, 16> unpack() const {
    std::array<uint32_t, 3> in{};
    std::memcpy(in.data(), bytes.data(), sizeof in);
    const std::array<uint32_t, 4> out{in[0] & 0x3f3f3f3f, (in[2] & 0x0f0f0f0f) | (in[0] >> 2 & 0x30303030),
                                      in[1] & 0x3f3f3f3f,
                                      (in[2] >> 4 & 0x0f0f0f0f) | (in[1] >> 2 & 0x30303030)};
    std::array<uint8_t, 16> numbers{};
    std::memcpy(numbers.data(), out.data(), sizeof out);
    return numbers;
  }

  void pack(const uint8_t* numbers) {
    for (size_t i = 0; i < 4; ++i) {
      bytes[i] = numbers[i] | numbers[4 + i] >> 4 << 6;
      bytes[4 + i] = numbers[8 + i] | numbers[12 + i] >> 4 << 6;
      bytes[8 + i] = (numbers[4 + i] & 15) | (numbers[12 + i] & 15) << 4;
    }
  }
};

}  // namespace inferlab::kernels
