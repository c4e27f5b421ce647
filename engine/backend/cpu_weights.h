// A matrix as the CPU keeps it: packed for the kernels that read it, with a band of its rows on each NUMA
// node.
#pragma once

#include "engine/backend/cpu_device.h"

namespace inferlab::engine {

struct CpuWeights : Weights {
  // The same rows of every part.
  struct Band {
    kernels::Interval rows;
    size_t part_bytes;
    std::shared_ptr<std::byte> memory;  // null: the kernel reads the source
  };

  kernels::Matrix source;
  size_t parts = 1;
  std::map<const kernels::WeightLayout*, std::vector<Band>> layouts;  // each has a band for each node

  [[nodiscard]] size_t rows() const { return source.rows / parts; }
  [[nodiscard]] kernels::Matrix source_of(size_t part, const Band& band) const {
    return source.slice(part * rows() + band.rows.begin, band.rows.size());
  }
};

// A part of some weights, in the layout of the route that a batch takes.
struct Bound {
  kernels::Route route;
  const CpuWeights* owner;
  size_t part;
  std::span<const CpuWeights::Band> bands;

  [[nodiscard]] const kernels::Matmul& kernel() const { return route.as<kernels::Matmul>(); }
  [[nodiscard]] kernels::Matrix on(size_t node) const;
};

// Packs the weights when a route first needs them in its layout.
Bound bind(CpuDevice& device, Weights& weights, size_t part, size_t batch);

}  // namespace inferlab::engine
