#include "cli/trace_writer.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <cerrno>
#include <charconv>
#include <cinttypes>

#include "cli/backends.hpp"
#include "cli/json.hpp"
#include "cli/text.hpp"
#include "cli/watcher_text.hpp"
#include "inspect/watcher_types.hpp"

namespace evloom::cli {
namespace {

using inspect::trace_kind;
using inspect::trace_record;

constexpr std::size_t batch_bytes = 256 * 1024;
// A track is a loop and not a thread, so its number lies beyond the kernel's largest thread id.
constexpr std::uint32_t first_track = 10'000'000;

constexpr char opening_text[] = R"({"traceEvents":[)";

template <class Integer>
void append_integer(std::string& text, Integer value) {
  char digits[24];
  text.append(digits, std::to_chars(digits, digits + sizeof digits, value).ptr - digits);
}

// The format counts in microseconds.
void append_microseconds(std::string& text, std::uint64_t nanoseconds) {
  append_integer(text, nanoseconds / 1000);
  const std::size_t point = text.size();
  append_integer(text, 1000 + nanoseconds % 1000);
  text[point] = '.';
}

}  // namespace

trace_writer::trace_writer(descriptor file, bool replace_content, std::uint64_t origin_ns,
                           symbols& names)
    : file_(std::move(file)), names_(names), origin_ns_(origin_ns) {
  struct stat status {};
  rewritable_ = fstat(file_.get(), &status) == 0 && S_ISREG(status.st_mode) &&
                !(fcntl(file_.get(), F_GETFL) & O_APPEND);
  if (rewritable_) events_end_ = lseek(file_.get(), 0, SEEK_CUR);
  const std::string text = opening_text + (rewritable_ ? closing_text() : "");
  failed_ = (replace_content && ftruncate(file_.get(), 0) != 0) || !put(text);
  if (failed_) say(system_failure("cannot write the trace").what());
  events_end_ += sizeof opening_text - 1;
}

void trace_writer::collect(const inspect::loop_slot& slot, inspect::trace_queue& queue, bool over) {
  track& loop = track_of(slot);
  queue.drain([&](const trace_record& record) { add(slot, loop, record, false); });
  if (const std::uint64_t dropped = queue.take_dropped()) {
    dropped_ += dropped;
    loop.dropped += dropped;
    begin_event(loop, inspect::now_ns());
    batch_ +=
        loop.counter_prefix + format(R"(dropped","args":{"records":%)" PRIu64 "}}", loop.dropped);
  }
  if (over) add_unfinished(slot, loop);
}

trace_writer::track& trace_writer::track_of(const inspect::loop_slot& slot) {
  track& loop = tracks_[&slot];
  const inspect::loop_record& record = slot.loop;
  if (loop.loop_id == record.id) return loop;

  loop = {};
  loop.loop_id = record.id;
  loop.place = format(",\n{\"pid\":%d,\"tid\":%u,", record.pid, first_track + record.id);
  loop.counter_prefix = format(R"(,"ph":"C","name":"loop %u )", record.id);
  batch_ += loop.place + R"("ph":"M","name":"process_name","args":{"name":)" +
            json_string(text_of(record.program)) + "}}";
  batch_ +=
      loop.place + format(R"x("ph":"M","name":"thread_name","args":{"name":"loop %u (%s)"}})x",
                          record.id, backend_name(record.backend));
  return loop;
}

const std::string& trace_writer::callback_text(const inspect::loop_slot& slot, track& loop,
                                               const trace_record& record) {
  std::string& text = loop.callbacks[{record.callback, record.type}];
  if (!text.empty()) return text;
  const function_name& function = names_.function(slot, record.callback);
  text =
      R"(,"name":)" + json_string(function.name) +
      format(R"(,"cat":"callback","args":{"type":"%s")", inspect::watcher_type_name(record.type));
  if (!function.file.empty()) text += R"(,"source":)" + json_string(function.place());
  if (record.type == EV_IO) text += R"(,"fd":)";
  if (record.type == inspect::task_type) text += R"(,"resumed_at":)";
  return text;
}

void trace_writer::begin_event(const track& loop, std::uint64_t start_ns) {
  batch_ += loop.place;
  batch_ += R"("ts":)";
  append_microseconds(batch_, std::max(start_ns, origin_ns_) - origin_ns_);
}

void trace_writer::add(const inspect::loop_slot& slot, track& loop, const trace_record& record,
                       bool unfinished) {
  begin_event(loop, record.start_ns);
  if (record.kind == trace_kind::references) {
    batch_ += loop.counter_prefix;
    batch_ += R"(references","args":{"count":)";
    append_integer(batch_, static_cast<std::int64_t>(record.value));
    batch_ += "}}";
  } else if (record.kind == trace_kind::lag) {
    batch_ += loop.counter_prefix;
    batch_ += R"(lag","args":{"us":)";
    append_microseconds(batch_, record.value);
    batch_ += "}}";
  } else {
    batch_ += R"(,"ph":"X","dur":)";
    append_microseconds(batch_, record.value);
    if (record.kind == trace_kind::callback) {
      batch_ += callback_text(slot, loop, record);
      if (record.type == EV_IO || record.type == inspect::task_type)
        append_integer(batch_, record.number);
      batch_ += unfinished ? R"(,"unfinished":true}})" : "}}";
    } else {
      batch_ += record.kind == trace_kind::wait ? R"(,"name":"wait")" : R"(,"name":"poll")";
      batch_ += unfinished ? R"(,"cat":"loop","args":{"unfinished":true}})" : R"(,"cat":"loop"})";
    }
  }
  ++batch_records_;
  if (batch_.size() >= batch_bytes) write_batch();
}

// What the loop was doing when its process died. The slice ends where the death was noticed.
void trace_writer::add_unfinished(const inspect::loop_slot& slot, track& loop) {
  const std::uint64_t now = inspect::now_ns();
  if (const std::optional<running_call> call = running_call_of(slot.loop)) {
    const inspect::watcher_record& watcher = call->watcher;
    add(slot, loop,
        {call->since_ns, now - call->since_ns, watcher.callback, watcher.type, watcher.number,
         trace_kind::callback},
        true);
  } else if (const std::uint64_t since = slot.loop.waiting_since_ns.get()) {
    add(slot, loop, {since, now - since, 0, 0, 0, trace_kind::wait}, true);
  }
}

void trace_writer::write_out(std::uint32_t unobserved_loops) {
  if (batch_.empty() && unobserved_loops == unobserved_loops_) return;
  unobserved_loops_ = unobserved_loops;
  write_batch();
}

void trace_writer::write_batch() {
  // Each event brings a comma before it, which the very first must not have.
  if (!batch_.empty() && !std::exchange(has_events_, true)) batch_.erase(0, 1);
  const std::size_t events_size = batch_.size();
  if (rewritable_) batch_ += closing_text();
  if (!failed_ && put(batch_)) {
    events_end_ += static_cast<off_t>(events_size);
  } else {
    if (!failed_) say(system_failure("the trace ends here, as it cannot be written").what());
    failed_ = true;
    dropped_ += batch_records_;
    // The closing text has a fixed length, so it fits where it was even on a full disk.
    const std::string closing = closing_text();
    if (rewritable_ && put(closing) &&
        ftruncate(file_.get(), events_end_ + static_cast<off_t>(closing.size())) != 0)
      say(system_failure("cannot trim the trace").what());
  }
  batch_.clear();
  batch_records_ = 0;
}

std::string trace_writer::closing_text() const {
  return format("\n],\"otherData\":{\"dropped_records\":%20" PRIu64
                ",\"unobserved_loops\":%10u}}\n",
                dropped_, unobserved_loops_);
}

bool trace_writer::put(const std::string& text) {
  if (!rewritable_) return write_all(file_.get(), text);
  for (std::size_t done = 0; done < text.size();) {
    const ssize_t count = pwrite(file_.get(), text.data() + done, text.size() - done,
                                 events_end_ + static_cast<off_t>(done));
    if (count < 0 && errno != EINTR) return false;
    if (count > 0) done += count;
  }
  return true;
}

void trace_writer::report_losses() {
  if (dropped_ == dropped_reported_) return;
  dropped_reported_ = dropped_;
  say(format("the trace lacks %" PRIu64 " dropped records", dropped_));
}

void trace_writer::finish() {
  if (!rewritable_ && !failed_ && !put(closing_text()))
    say(system_failure("cannot finish the trace").what());
}

}  // namespace evloom::cli
