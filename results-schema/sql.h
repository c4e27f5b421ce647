// What the store's reads and writes share.
#pragma once

#include <SQLiteCpp/SQLiteCpp.h>
#include <SQLiteCpp/VariadicBind.h>
#include <nlohmann/json.hpp>

#include <bit>

#include "results-schema/records.h"

namespace inferlab::lab {

static_assert(std::endian::native == std::endian::little, "slices are stored as they lie in memory");

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Workload, version, inputs, work, unit, flops, bytes, kinds, floor, rate)

SQLite::Statement statement(SQLite::Database& db, const std::string& sql, const auto&... values) {
  SQLite::Statement prepared(db, sql);
  if constexpr (sizeof...(values) > 0) SQLite::bind(prepared, values...);
  return prepared;
}

// Keys come out sorted, so equal values give equal text.
inline std::string json_text(const nlohmann::json& value) {
  return value.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

}  // namespace inferlab::lab
