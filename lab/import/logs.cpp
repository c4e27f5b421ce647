#include "lab/import/logs.h"

#include <algorithm>
#include <utility>

#include "lab/import/llama_records.h"
#include "runners/pattern.h"

namespace inferlab::lab {

bool LogReader::read(const std::string& line, const std::string& next) {
  return read_operation(line) || read_quantize_perf(line, next) || read_quality(line) || read_timing(line) ||
         read_gbench(line) || read_settings(line);
}

bool LogReader::read_operation(const std::string& line) {
  static const Pattern backend(R"(^Backend \d+/\d+(?:: (\S+)| \((\S+)\)))");
  static const Pattern description(R"(^Device description: (.+))");
  // The name may have been printed twice, or be followed by a line of the driver's.
  static const Pattern result(
      R"((?:^| )([A-Z][A-Z0-9_]+\([^()]*+\)):(?!.*[A-Z]\(.*\):).*?(?:\d+ runs - +([\d.,]+) us/run|(not supported)))");
  if (const auto m = backend.find(line)) {
    device_ = (*m)[1] + (*m)[2];
    description_.clear();
  } else if (const auto d = description.find(line)) {
    description_ = (*d)[1];
  } else if (const auto r = result.find(line)) {
    Measurement measurement = operation((*r)[1], device_);
    if (!description_.empty()) measurement.facts["gpu_info"] = description_;
    measurement.message = (*r)[3];
    measurement.status = (*r)[3].empty() ? Status::ok : Status::unsupported;
    if ((*r)[3].empty()) measurement.value = harvest_->number((*r)[2]);
    harvest_->add(std::move(measurement));
  } else {
    return false;
  }
  return true;
}

// Cycles, where the tool can count them: its throughputs come from a coarse clock.
bool LogReader::read_quantize_perf(const std::string& line, const std::string& next) {
  static const Pattern function(R"(^(?:(?:de)?quantize_row_q\w*|vec_dot_q)$)");
  static const Pattern type(R"(^(?:i?q\d|tq\d|b?f\d\d|mxfp)\w*$)");
  static const Pattern size(R"(^(\d+) values \()");
  static const Pattern figure(
      R"(^(min cycles|avg cycles|float32 throughput|quantized throughput)[^:]*: *([\d.,]+))");
  if (type.occurs_in(line) && (function.occurs_in(next) || !type_.empty())) {
    type_ = line;
  } else if (function.occurs_in(line)) {
    function_ = line;
  } else if (const auto values = size.find(line)) {
    size_ = (*values)[1];
  } else if (const auto m = figure.find(line)) {
    const bool cycles = (*m)[1] == "avg cycles";
    const double value = harvest_->number((*m)[2]);
    if (size_.empty() || !(cycles ? value > 0 : (*m)[1] == "float32 throughput")) {
      if (cycles && size_.empty())
        harvest_->warn("these cycles have no line above them that gives the number of values");
      return true;
    }
    const std::string name = trim(fmt::format("{} {} {}", type_, function_, std::exchange(size_, "")));
    harvest_->add({name,
                   {{"runner", "llama-cpp"}, {"test", name}},
                   value,
                   cycles ? "cycles/32 vals" : "GiB/s",
                   !cycles});
  } else {
    return false;
  }
  return true;
}

bool LogReader::read_quality(const std::string& line) {
  static const Pattern start(R"((?:calculating perplexity|computing) over (\d+) chunks)");
  static const Pattern estimate(
      R"((?:Final estimate: (PPL).*=|^Mean +(PPL\(Q\)|PPL\(base\)|KLD) *:|^(Same top p) *:) *([^=%]+?) *%?$)");
  if (const auto m = start.find(line)) {
    finish_perplexity();
    chunks_ = (*m)[1];
    unfinished_perplexity_ = harvest_->numbers.line;
    return true;
  }
  const auto m = estimate.find(line);
  if (!m) return false;
  const std::string name = (*m)[1] + (*m)[2] + (*m)[3];
  const bool agreement = !(*m)[3].empty();
  has_perplexity_ = true;
  unfinished_perplexity_.reset();
  const std::optional<Figure> figure = harvest_->numbers.figure((*m)[4]);
  Measurement measurement{name,
                          {{"runner", "llama-cpp"}, {"test", name}, {"chunks", chunks_}},
                          figure ? figure->value : 0,
                          agreement       ? "%"
                          : name == "KLD" ? "nats"
                                          : "ppl",
                          agreement};
  measurement.error = figure ? figure->spread.value_or(0) : 0;
  if (!figure) {
    measurement.status = Status::failed;
    measurement.message = (*m)[4];
  }
  harvest_->add(std::move(measurement));
  return true;
}

void LogReader::finish_perplexity() {
  if (unfinished_perplexity_)
    harvest_->warnings.emplace_back(*unfinished_perplexity_, "this run of perplexity has no final estimate");
}

bool LogReader::read_timing(const std::string& line) {
  static const Pattern timing(
      R"((?:^|:) *(load|sample|sampling|samplers|prompt eval|eval|total|unaccounted) time *= *([\d.,]+) ms(?: */ *(\d+) (?:runs|tokens))?)");
  const auto m = timing.find(line);
  if (!m) return false;
  const std::string name = (*m)[1] + " time";
  Measurement& measurement =
      timings_.emplace_back(Measurement{name,
                                        {{"runner", "llama-cpp"},
                                         {"test", name == "sample time" ? "sampling time" : name},
                                         {"tokens", (*m)[3]}},
                                        harvest_->number((*m)[2]),
                                        "ms"});
  measurement.line = harvest_->numbers.line;
  return true;
}

bool LogReader::read_gbench(const std::string& line) {
  static const Pattern header(R"(^Benchmark\s+Time(?:\((\w+)\))?\s+CPU)");
  static const Pattern result(
      R"(^(\S.*?)\s+([\d.,]+(?:e[-+]\d+)?) ([num]?s)\s+[\d.,]+(?:e[-+]\d+)? [num]?s\s+\d+(?:\s|$))");
  static const Pattern bare(R"(^(\S+)\s+(\d+)()\s+\d+\s+\d+(?:\s|$))");
  static const Pattern trouble(R"(^(\S.*?)\s+(ERROR OCCURRED|SKIPPED): '(.*)')");
  static const Pattern no_time(R"(^\S.*?_(?:cv\s+[\d.,]+ %|BigO\s|RMS\s))");
  if (const auto m = header.find(line)) {
    header_unit_ = (*m)[1];
    after_header_ = true;
    return true;
  }
  if (no_time.occurs_in(line)) return true;
  gbench::Row row;
  if (const auto problem = trouble.find(line)) {
    row = {(*problem)[1], 0, "ns", (*problem)[2] == "SKIPPED" ? Status::unsupported : Status::failed,
           (*problem)[3]};
  } else if (const auto m = (header_unit_.empty() ? result : bare).find(line)) {
    row = {(*m)[1], harvest_->number((*m)[2]), (*m)[3] + header_unit_};
  } else {
    return false;
  }
  // The header also repeats within a run, whenever the counters change.
  if (std::exchange(after_header_, false) && !harvest_->rows.empty() &&
      harvest_->rows.front().name == row.name)
    harvest_->end_gbench_run();
  row.line = harvest_->numbers.line;
  harvest_->rows.push_back(std::move(row));
  return true;
}

// The line before the table of batched-bench and sweep-bench.
bool LogReader::read_settings(const std::string& line) {
  static const Pattern setting(
      R"(\b(n_batch|n_ubatch|flash_attn|is_pp_shared|n_gpu_layers|n_threads) = (-?\d+))");
  if (line.find("n_kv_max = ") == std::string::npos) return false;
  harvest_->context.clear();
  for (const Pattern::Match& m : setting.find_all(line))
    harvest_->context[m[1] == "n_threads" ? "threads" : m[1]] = m[2];
  return true;
}

void LogReader::finish() {
  finish_perplexity();
  if (has_perplexity_ && !timings_.empty()) {
    harvest_->warnings.emplace_back(
        timings_.front().line, "the timings of a run of perplexity were left out; only its estimates count");
    return;
  }
  for (Measurement& timing : timings_) harvest_->add(std::move(timing));
}

}  // namespace inferlab::lab
