#include "results-schema/migrate.h"

#include <SQLiteCpp/SQLiteCpp.h>

#include <array>

#include "results-schema/error.h"

namespace inferlab::lab {
namespace {

constexpr int kApplicationId = 0x494c4142;  // "ILAB"

size_t checked_version(SQLite::Database& db, size_t newest) {
  const bool empty = db.execAndGet("SELECT count(*) FROM sqlite_schema").getInt() == 0;
  if (!empty && db.execAndGet("PRAGMA application_id").getInt() != kApplicationId) {
    throw Error("this is another program's database, not a store of results");
  }
  const size_t version = db.execAndGet("PRAGMA user_version").getUInt();
  if (version > newest) {
    throw Error("a newer lab wrote this store (format {}; this one reads up to {}). Upgrade the lab", version,
                newest);
  }
  return version;
}

}  // namespace

std::span<const std::string_view> migrations() {
  static constexpr auto kSteps = std::to_array<std::string_view>({
#include "migrations.inc"
  });
  return kSteps;
}

void migrate(SQLite::Database& db, std::span<const std::string_view> steps) {
  if (checked_version(db, steps.size()) == steps.size()) return;
  db.exec("PRAGMA journal_mode = WAL");
  SQLite::Transaction transaction(db, SQLite::TransactionBehavior::IMMEDIATE);
  // Read again under the lock: another process may have got here first.
  for (const std::string_view step : steps.subspan(checked_version(db, steps.size()))) {
    db.exec(std::string(step));
  }
  db.exec(fmt::format("PRAGMA application_id = {}; PRAGMA user_version = {}", kApplicationId, steps.size()));
  transaction.commit();
}

}  // namespace inferlab::lab
