// Measurements into the store, and out of it.
#pragma once

#include <span>

#include "lab/import/measurement.h"
#include "results-schema/store.h"

namespace inferlab::lab {

// Each measurement is a round of one arm. The ids follow from the content, so that what is stored again, even
// as part of a longer file, is known. `now` stands in where a measurement has no time.
Batch batch_of(std::span<const Measurement> measurements, const std::string& command, const std::string& now);

// One for each cell that the build has in each run, or in the run that is named.
std::vector<Measurement> stored_measurements(const Store& store, const Host& host, const Build& build,
                                             const std::string& run);

}  // namespace inferlab::lab
