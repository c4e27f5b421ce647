// Results in other tools' formats, for the scripts that read those.
#pragma once

#include <span>

#include "lab/import/measurement.h"

namespace inferlab::lab {

struct ExportFormat {
  std::string name;
  bool (*holds)(const Measurement& measurement);
  std::string (*write)(std::span<const Measurement> measurements);  // that it holds
  bool one_build = false;                                           // it has no field for the commit
};

const ExportFormat& find_export_format(const std::string& name);

}  // namespace inferlab::lab
