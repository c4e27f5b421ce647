// A report in words, ordered and grouped for a reader. The terminal and Markdown outputs only lay it out.
#pragma once

#include "lab/report/report.h"

namespace inferlab::lab {

struct Table {
  std::vector<std::string> header;
  std::vector<std::vector<std::string>> rows;  // each begins with a cell's id
};

// Cells with one verdict and one kind of cause.
struct Group {
  Verdict verdict;
  std::string title;
  Table table;
  std::vector<std::string> causes;
  std::string again;
};

struct Section {
  std::string title;
  std::vector<std::string> facts;
  std::vector<Group> groups;
  std::string folded;  // what stands for the table of the other cells; empty if it is shown
  Table others;
  std::vector<std::string> notes;
};

struct Summary {
  std::string answer;  // one word
  Verdict tone;
  std::string headline;
  std::vector<Section> sections;
  std::vector<std::string> notes;
};

Summary summarize(const Report& report);
Summary summarize(const Calibration& calibration);
Summary summarize(const Imported& imported);

// With its unit; empty if the head has none.
std::string head_speed(const CellResult& result);

// A cell's causes, or its note, in one line.
std::string cause_line(const CellResult& result, const HostReport& host);

}  // namespace inferlab::lab
