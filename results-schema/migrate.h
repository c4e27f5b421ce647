#pragma once

#include <span>
#include <string_view>

namespace SQLite {
class Database;
}

namespace inferlab::lab {

// The files in migrations/, in order. A store's user_version is the number that it has been through.
std::span<const std::string_view> migrations();

// Brings a store up to date, wholly or not at all. Refuses, untouched, a newer store or another program's.
void migrate(SQLite::Database& db, std::span<const std::string_view> steps = migrations());

}  // namespace inferlab::lab
