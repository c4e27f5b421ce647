// The records of llama.cpp's tools.
#pragma once

#include "lab/import/harvest.h"

namespace inferlab::lab {

// Null if its keys are not those of any.
RecordReader llama_reader_for(const Record& record);
bool is_llama_column(const Field& field);

// Of test-backend-ops. Its cell leaves out parameters that later versions added, at their old values.
Measurement operation(const std::string& name, const std::string& device);

}  // namespace inferlab::lab
