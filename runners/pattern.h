// Perl-style regular expressions over bytes. Unlike <regex>, a long text cannot overflow the stack.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

struct pcre2_real_code_8;

namespace inferlab::lab {

class Pattern {
 public:
  struct Match {
    std::vector<std::string> groups;  // the whole first; empty for one that took no part
    size_t end;

    const std::string& operator[](size_t group) const { return groups.at(group); }
  };

  // Throws with the reason if it is not valid.
  explicit Pattern(std::string_view expression);

  [[nodiscard]] std::optional<Match> find(std::string_view text, size_t from = 0) const;
  [[nodiscard]] std::vector<Match> find_all(std::string_view text) const;
  [[nodiscard]] bool occurs_in(std::string_view text) const { return find(text).has_value(); }
  // Everywhere. $1 stands for the first group.
  [[nodiscard]] std::string replace(std::string_view text, std::string_view with) const;
  [[nodiscard]] size_t groups() const;

 private:
  std::shared_ptr<pcre2_real_code_8> code_;
};

}  // namespace inferlab::lab
