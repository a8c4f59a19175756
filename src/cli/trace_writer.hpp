#pragma once

#include <map>
#include <string>

#include "cli/descriptor.hpp"
#include "cli/symbols.hpp"

namespace evloom::cli {

// Writes Trace Event JSON. In a regular file each batch overwrites the closing text of the one
// before and brings its own, so the file is a whole document after every write.
class trace_writer {
 public:
  trace_writer(descriptor file, bool replace_content, std::uint64_t origin_ns, symbols& names);

  // `over`: the loop, or its process, has ended.
  void collect(const inspect::loop_slot& slot, inspect::trace_queue& queue, bool over);
  void write_out(std::uint32_t unobserved_loops);
  void report_losses();
  // Closes the document in a pipe, where that can be done only once.
  void finish();

 private:
  // The parts of a loop's events that never change, ready to be copied.
  struct track {
    std::uint32_t loop_id = 0;
    std::uint64_t dropped = 0;
    std::string place;
    std::string counter_prefix;
    std::map<std::pair<std::uint64_t, int>, std::string> callbacks;
  };

  track& track_of(const inspect::loop_slot& slot);
  const std::string& callback_text(const inspect::loop_slot& slot, track& loop,
                                   const inspect::trace_record& record);
  void add(const inspect::loop_slot& slot, track& loop, const inspect::trace_record& record,
           bool unfinished);
  void add_unfinished(const inspect::loop_slot& slot, track& loop);
  void begin_event(const track& loop, std::uint64_t start_ns);
  void write_batch();
  std::string closing_text() const;
  bool put(const std::string& text);

  descriptor file_;
  symbols& names_;
  bool rewritable_ = false;
  bool has_events_ = false;
  bool failed_ = false;
  off_t events_end_ = 0;
  std::uint64_t origin_ns_;
  std::string batch_;
  std::uint64_t batch_records_ = 0;
  std::uint64_t dropped_ = 0;
  std::uint64_t dropped_reported_ = 0;
  std::uint32_t unobserved_loops_ = 0;
  std::map<const inspect::loop_slot*, track> tracks_;
};

}  // namespace evloom::cli
