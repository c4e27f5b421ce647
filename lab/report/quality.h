// Speed against quality.
#pragma once

#include "lab/report/summary.h"

namespace inferlab::lab {

// The measured cells of the same form.
std::vector<const CellResult*> speeds_of(const Quality& quality, const HostReport& host);

// One for each model.
std::vector<Section> quality_sections(const HostReport& host);

}  // namespace inferlab::lab
