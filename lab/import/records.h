// What records mean. Their keys tell which tool they come from, whatever format they came in.
#pragma once

#include "lab/import/harvest.h"

namespace inferlab::lab {

// A spaced header has to be known nearly word for word, or any sentence might be one.
bool is_known_header(const Record& header, bool spaced);

// Throws if the record is of no known tool, or has no readable result.
void read_record(const Record& record, Harvest& harvest);

}  // namespace inferlab::lab
