#include "lab/import/llama_records.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "lab/import/fields.h"
#include "lab/import/labels.h"
#include "runners/choices.h"
#include "runners/pattern.h"

namespace inferlab::lab {
namespace {

constexpr const char* kLlama = "llama-cpp";

const Pattern& test_in_header() {
  static const Pattern pattern(R"((?i)(?<![a-z])(pp|tg)[- _]?(\d+)((?: ?@ ?(?:d|pp)\d+)?))");
  return pattern;
}

const Pattern& unit_in_header() {
  static const Pattern pattern(
      R"((?i)(?<![a-z])(?:t|tok|tokens)/s(?:ec)?\b|\b[kmgt]?flops\b|\bGB/s\b|^avg_ts$)");
  return pattern;
}

// Worked out from the others, in one of several ways.
bool is_derived(const Field& field) {
  static const Pattern pattern(R"(speed_?up|ratio|diff|delta|change|gain|improve|%|^x$)");
  return pattern.occurs_in(field.key);
}

bool is_result(const Field& field) {
  return !is_derived(field) &&
         (unit_in_header().occurs_in(field.name) || test_in_header().occurs_in(field.name));
}

void name_test(const std::string& text, Measurement& m) {
  static const Pattern pattern(
      R"(^(pp|tg)[- _]?(\d{1,9})(?: ?\+ ?tg ?(\d{1,9}))?(?: ?@ ?(d|pp) ?(\d{1,9}))?$)");
  const auto parts = pattern.find(lower_case(text));
  if (!parts) throw Error("\"{}\" is not a test of llama-bench's", text);
  const auto& p = *parts;
  const std::string name = p[1] + p[2] + (p[3].empty() ? "" : "+tg" + p[3]);
  m.test = name + (p[4].empty() ? "" : p[4] == "d" ? " @ d" + p[5] : "@pp" + p[5]);
  m.axes["test"] = name + (p[5].empty() || p[5] == "0" ? "" : "@d" + p[5]);
}

// "llama 7B mostly Q4_K - Medium (PR)" is "llama 7B Q4_K_M", on the side "PR".
void name_model(std::string text, Measurement& m) {
  static const Pattern tagged(R"(^(.*?) *[(\[]([^()\[\]]+)[)\]]$)");
  static const Pattern size(R"( - ([SML])(?:mall|edium|arge))");
  static const Pattern mostly("mostly ");
  if (const auto parts = tagged.find(text); parts && side_rank((*parts)[2]) != 0) {
    text = (*parts)[1];
    m.label = (*parts)[2];
  }
  text = mostly.replace(size.replace(text, "_$1"), "");
  m.axes["model"] = text.starts_with("LLaMA") ? "llama" + text.substr(5) : text;
}

// As llama-bench writes it, whatever a spreadsheet has made of it.
std::string spell_setting(const Field& field, const BenchField* known) {
  static const Pattern grouped(R"(^[1-9]\d{0,2}(?:[., ]\d{3})+$)");
  static const Pattern separator("[., ]");
  static const Pattern zeros(R"(^(-?\d+)(?:[.,]00?)$)");
  static const Pattern zero(R"(^0(?:[.,]0*)?(?:e[-+]\d+)?$)");
  std::string lower = lower_case(field.text);
  if (lower == "true" || lower == "yes") return "1";
  if (lower == "false" || lower == "no") return "0";
  if (known != nullptr && known->type == BenchField::Type::text) {
    if (known->name == "tensor_split" && zero.occurs_in(lower)) return std::string(known->usual);
    return lower == known->usual ? lower : field.text;
  }
  return grouped.occurs_in(lower) ? separator.replace(lower, "") : zeros.replace(field.text, "$1");
}

// Takes a column that describes the result. Others than llama-bench's own are settings if `any` is set.
void describe(const Field& field, bool any, Measurement& m) {
  static const std::set<std::string_view> not_settings{
      "",          "test",       "n_prompt",   "n_gen",    "n_depth", "avg_ns",        "stddev_ns",
      "stddev_ts", "samples_ns", "samples_ts", "gpu_blas", "ggml_op", "op_parameters", "#"};
  static const Pattern hash("^[0-9a-f]{7,40}$");
  static const Pattern number(R"(^-?[\d.]+$)");
  const BenchField* known = find_bench_field(field.key);
  const std::string text = spell_setting(field, known);
  if (text.empty() || not_settings.contains(field.key)) return;
  if (field.key == "build_commit" || field.key == "commit" || field.key == "build" || field.key == "branch" ||
      field.key == "version") {
    const bool is_commit = field.key == "build_commit" || hash.occurs_in(field.text);
    if (text != "unknown") (is_commit ? m.commit : m.label) = is_commit ? text : field.text;
  } else if (field.key == "test_time") {
    m.time = read_time(text);
  } else if (std::ranges::count(kBackendFlags, field.key) > 0 && (text == "0" || text == "1")) {
    std::string& backends = m.axes.try_emplace("backend", "cpu").first->second;
    if (text == "1" && backends.find(field.key) == std::string::npos)
      backends = backends == "cpu"
                     ? field.key
                     : fmt::format("{},{}", std::max(backends, field.key), std::min(backends, field.key));
  } else if (known == nullptr) {
    // Words in a column that nobody knows may be a remark, so they tell results apart only where nothing else
    // does.
    if (any && !is_derived(field) && field.key != "runner")
      (number.occurs_in(text) ? m.axes : m.facts)[field.key] = text;
  } else if (known->role == BenchField::Role::fact) {
    m.facts[std::string(known->name)] = text;
  } else if (known->axis == "model") {
    name_model(text, m);
  } else {
    m.axes[std::string(known->axis)] = known->axis == "file"      ? text.substr(text.find_last_of("/\\") + 1)
                                       : known->axis == "backend" ? lower_case(text)
                                                                  : text;
  }
}

// llama-bench's CSV, JSON and SQL.
void read_bench_fields(const Record& record, Harvest& harvest) {
  Measurement m{"", {{"runner", kLlama}}, harvest.number(record, {"avg_ts"}), "t/s", true};
  for (const Field& field : record) describe(field, field.key != "avg_ts", m);
  const auto count = [&](std::string_view key) {
    return record.has(key) ? std::llround(harvest.number(record, {key})) : 0;
  };
  const auto [prompt, generated, depth] = std::tuple(count("n_prompt"), count("n_gen"), count("n_depth"));
  const std::string counted = prompt > 0 && generated > 0 ? fmt::format("pp{}+tg{}", prompt, generated)
                              : prompt > 0                ? fmt::format("pp{}", prompt)
                                                          : fmt::format("tg{}", generated);
  if (prompt + generated == 0 && !record.has("test"))
    throw Error("it has neither a test nor n_prompt and n_gen");
  name_test(
      record.has("test") ? record.text({"test"}) : counted + (depth > 0 ? fmt::format("@d{}", depth) : ""),
      m);

  const auto tokens =
      static_cast<double>(m.test.find("@pp") != std::string::npos ? generated : prompt + generated);
  if (record.has("avg_ns") && tokens > 0) {
    const double agreement =
        m.value * 1e-9 * harvest.number(record, {"avg_ns"}) / tokens;  // a mean of rates is a little higher
    if (agreement < 0.9 || agreement > 20)
      throw Error("its avg_ts does not go with its avg_ns and its tokens; the columns may have slipped");
  }
  if (record.has("stddev_ts")) m.spread = harvest.number(record, {"stddev_ts"});
  std::vector<double> samples = harvest.list(record.text({"samples_ns", "samples_ts"}));
  for (double& sample : samples) sample = record.has("samples_ns") ? 1e9 * tokens / sample : sample;
  m.take_samples(std::move(samples));
  if (m.spread == 0) m.spread.reset();  // one repetition
  harvest.add(std::move(m));
}

// llama-bench's Markdown, its compare script's tables, and tables that people make of them. A row has a
// result in each column that names a rate or a test, and the rest of that column's name is its side.
void read_bench_table(const Record& record, Harvest& harvest) {
  static const Pattern brackets(R"(^[\s(),:\[\]]+|[\s(),:\[\]]+$)");
  if (record.has("ttfr_(ms)") || record.has("ttfr") || record.has("peak_t/s"))
    throw Error("this is llama-benchy's table, whose tests are not llama-bench's");
  const bool is_operation = record.has("ggml_op");
  Measurement common =
      is_operation
          ? operation(fmt::format("{}({})", record.text({"ggml_op"}), record.text({"op_parameters"})),
                      record.text({"backend"}))
          : Measurement{"", {{"runner", kLlama}}};
  bool before_results = true;
  for (const Field& field : record) {
    before_results &= !is_result(field);
    if (!is_result(field) && !(is_operation && field.key == "backend"))
      describe(field, before_results, common);
  }
  std::vector<Measurement> row;
  for (const Field& field : record) {
    if (!is_result(field)) continue;
    Measurement m = common;
    const auto test = test_in_header().find(field.name);
    if (!is_operation) name_test(test ? (*test)[0] : record.text({"test"}), m);
    if (is_blank(field.text)) {
      harvest.warn(fmt::format("{} has no figure under \"{}\"", m.test, field.name));
      continue;
    }
    m.unit =
        is_operation ? unit_in_header().find(field.name).value_or(Pattern::Match{{"FLOPS"}, 0})[0] : "t/s";
    m.rate = true;
    const Figure figure = harvest.figure(field.text);
    m.value = figure.value;
    if (figure.spread > 0) m.spread = figure.spread;
    const std::string side =
        brackets.replace(unit_in_header().replace(test_in_header().replace(field.name, ""), ""), "");
    if (!side.empty()) m.label = side;
    row.push_back(std::move(m));
  }
  for (Measurement& m : row) harvest.add(std::move(m));
}

// batched-bench and sweep-bench. Only in the second, which has no batch, is N_KV the depth.
void read_sweep(const Record& record, Harvest& harvest) {
  const auto count = [&](std::initializer_list<std::string_view> keys) {
    return std::llround(harvest.number(record, keys));
  };
  const bool batched = record.has("b") || record.has("pl");
  Measurement common{"", harvest.context, 0, "t/s", true};
  common.axes["runner"] = kLlama;
  for (const Field& field : record) describe(field, field.key == "is_pp_shared", common);
  if (batched) common.axes["sequences"] = std::to_string(count({"b", "pl"}));
  std::vector<Measurement> row;
  for (const std::string kind : {"pp", "tg"}) {
    const std::string rate = record.text({"s_" + kind + "_t/s", "speed_" + kind, "s_" + kind});
    if (rate.empty() || count({kind}) == 0) continue;
    Measurement& m = row.emplace_back(common);
    const bool deep = !batched || kind == "tg";
    name_test(fmt::format("{}{}{}", kind, count({kind}),
                          deep ? fmt::format("@d{}", count({batched ? "pp" : "n_kv"})) : ""),
              m);
    if (batched && kind == "pp") m.axes["then_tg"] = std::to_string(count({"tg"}));
    m.value = harvest.figure(rate).value;
  }
  if (row.empty()) throw Error("it has no speed");
  for (Measurement& m : row) harvest.add(std::move(m));
}

void read_operation(const Record& record, Harvest& harvest) {
  if (!record.has("time_us"))
    throw Error("test-backend-ops no longer puts timings in its CSV; use --output sql");
  Measurement m = operation(fmt::format("{}({})", record.text({"op_name"}), record.text({"op_params"})),
                            record.text({"backend_name"}));
  for (const Field& field : record) describe(field, false, m);
  if (record.has("device_description")) m.facts["gpu_info"] = record.text({"device_description"});
  m.value = harvest.number(record, {"time_us"});
  if (record.text({"supported"}) == "0") {
    m.status = Status::unsupported;
    m.message = "not supported";
  }
  harvest.add(std::move(m));
}

}  // namespace

RecordReader llama_reader_for(const Record& r) {
  if (r.has("avg_ts")) return read_bench_fields;
  if (r.has("pp") && r.has("tg") && (r.has("n_kv") || r.has("b"))) return read_sweep;
  if (r.has("op_name") && r.has("op_params")) return read_operation;
  // In a row of results the name of a test is a whole cell, and figures follow it.
  static const Pattern figure(R"(^[\d.,]+(?:$| *[^\w ]| [MG]iB))");
  const bool names_tests = r.has("test") || r.has("ggml_op") || std::ranges::any_of(r, [](const Field& f) {
                             return test_in_header().occurs_in(f.name);
                           });
  const bool has_figures = std::ranges::any_of(r, [](const Field& f) { return figure.occurs_in(f.name); });
  const bool has_others = std::ranges::any_of(r, [](const Field& f) {
    return find_bench_field(f.key) != nullptr || unit_in_header().occurs_in(f.name);
  });
  return names_tests && !has_figures && (has_others || std::ranges::count_if(r, is_result) > 1) &&
                 std::ranges::any_of(r, is_result)
             ? read_bench_table
             : nullptr;
}

bool is_llama_column(const Field& field) {
  static const Pattern common(
      R"(^(?:test|commit|pp|tg|b|n_kv|[ts](?:_pp|_tg)?_(?:t/)?s|ggml_op|op_parameters)$)");
  return common.occurs_in(field.key) || find_bench_field(field.key) != nullptr || is_result(field) ||
         is_derived(field);
}

Measurement operation(const std::string& name, const std::string& device) {
  static const Pattern added(R"(,(?:per=\[0,1,2,3\]|v=0|k_v=0|o=1|src_overlap=0)(?=[,)]))");
  return {name,
          {{"runner", kLlama},
           {"test", name.starts_with("MUL_MAT(") ? added.replace(name, "") : name},
           {"device", device}},
          0,
          "us"};
}

}  // namespace inferlab::lab
