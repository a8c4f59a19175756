// A history in the Trace Event format. Each host is a process, and an arrow leads from each write
// on a connection to the read that takes its first byte.
#include <cerrno>
#include <cstdio>
#include <iomanip>
#include <map>
#include <sstream>

#include "sim/base/fifo.hpp"
#include "sim/base/history.hpp"

namespace evloom::detail::simulated {
namespace {

class trace_text {
 public:
  explicit trace_text(const history& events) {
    json_.imbue(std::locale::classic());
    json_ << R"({"displayTimeUnit":"ns","otherData":{"forgotten_events":)" << events.forgotten()
          << R"(},"traceEvents":[)" << '\n';
    name_process(no_host, "simulation");
    for (std::uint32_t host = 0; host != events.hosts().size(); ++host) {
      json_ << ",\n";
      name_process(host, events.hosts()[host]);
    }
    events.for_latest(SIZE_MAX, [this](const occurrence& past) { add(past); });
    json_ << "\n]}\n";
  }

  std::string take() { return json_.str(); }

 private:
  struct unread_write {
    std::uint64_t offset;
    std::uint64_t arrow;
  };

  void open(char phase, std::uint32_t host) {
    const std::uint32_t process = host + 2;
    json_ << R"({"ph":")" << phase << R"(","pid":)" << process << R"(,"tid":)" << process;
  }

  void open_at(char phase, const occurrence& past, ticks time) {
    json_ << ",\n";
    open(phase, past.host);
    json_ << R"(,"ts":)" << time / microsecond << '.'
          << std::to_string(microsecond + time % microsecond).substr(1);
  }

  void name_process(std::uint32_t host, const std::string& name) {
    open('M', host);
    json_ << R"(,"name":"process_name","args":{"name":)" << std::quoted(name) << "}}";
  }

  void add_arrow_end(char phase, const occurrence& past, std::uint64_t arrow) {
    open_at(phase, past, shown_time_);
    json_ << R"(,"name":"bytes","cat":"net","bp":"e","id":)" << arrow << '}';
  }

  void add(const occurrence& past) {
    // An arrow finds its slice by time alone, so no two events may share one.
    shown_time_ = std::max(past.time, shown_time_ + 2);
    open_at('X', past, shown_time_);
    // Printable text needs no other escapes than those of std::quoted.
    json_ << R"(,"dur":0.001,"name":)" << std::quoted(history::words_for(past)) << '}';
    if (past.kind == happening::told) return;
    fifo<unread_write>& unread = unread_[past.flow];
    if (past.kind == happening::wrote) {
      unread.push({past.offset, ++arrows_});
      return add_arrow_end('s', past, arrows_);
    }
    while (!unread.empty() && unread.front().offset < past.offset + past.size) {
      add_arrow_end('f', past, unread.pop().arrow);
    }
  }

  std::ostringstream json_;
  std::map<std::uint64_t, fifo<unread_write>> unread_;
  std::uint64_t arrows_ = 0;
  ticks shown_time_ = -2;
};

}  // namespace

void write_trace(const history& events, const std::string& path) {
  const std::string json = trace_text(events).take();
  std::FILE* const out = std::fopen(path.c_str(), "we");
  bool written = out != nullptr && std::fwrite(json.data(), 1, json.size(), out) == json.size();
  if (out != nullptr && std::fclose(out) != 0) written = false;
  if (!written) throw std::system_error(errno, std::system_category(), printable(path));
}

}  // namespace evloom::detail::simulated
