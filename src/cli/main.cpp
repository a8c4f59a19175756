// The command line of evloom.
#include <evx.h>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <clocale>
#include <sstream>

#include "cli/backends.hpp"
#include "cli/commands.hpp"
#include "cli/table.hpp"
#include "cli/text.hpp"

namespace evloom::cli {
namespace {

constexpr std::uint64_t shortest_interval_ns = 50 * inspect::millisecond_ns;

constexpr char examples[] = R"(Examples:
  evloom run --stall 50ms -- ./server      What is blocking the loop?
  evloom run -- ./server &
  evloom watchers $!                       Why does it not exit?
  evloom tasks $!                          What does each coroutine wait for?
  evloom metrics $!                        Figures for Prometheus
  evloom top $!                            Where does the time go?
  evloom run --virtual-time -- ./test      Run a one-hour timeout now
  evloom trace -o trace.json -- ./server   Record a timeline for Perfetto

'evloom COMMAND --help' and 'man evloom' say more.)";

constexpr char run_examples[] =
    R"(PROGRAM keeps this process's id, streams and signals; its exit status is the command's.
With --fail-on-stall it runs as a child instead.

Examples:
  evloom run -- nghttpd --no-tls 8080
  evloom run --stall 50ms -- ./server --port 8080
  evloom run --stall 50ms --fail-on-stall -- ./test
  evloom run --backend poll --shuffle 7 -- ./test
  evloom run --virtual-time --io-wait 100ms -- ./test
  evloom run --virtual-time --all-clocks -- python3 test.py)";

constexpr char trace_examples[] =
    R"(Open the file in Perfetto. It is valid even if PROGRAM crashes or is killed.

Examples:
  evloom trace -o trace.json -- ./server --port 8080
  evloom trace -o >(gzip >trace.json.gz) -- ./server)";

constexpr char top_examples[] =
    R"(BUSY is the share of time spent in callbacks. LAG is how long callbacks kept the loop from
polling again. WORST is a callback's longest run since the program began.

Examples:
  evloom run -- ./server &
  evloom top $!
  evloom top --once --interval 10s $! >report.txt
  evloom top --json $! | jq '.loops[].busy')";

constexpr char watchers_examples[] = R"(Examples:
  evloom run -- ./server &
  evloom watchers $!
  evloom watchers --json $! | jq '.loops[].watchers[] | select(.type == "timer")')";

constexpr char tasks_examples[] =
    R"(For programs on the C++ API. Like tasks share a line, which has the longest of their times.

Examples:
  evloom run -- ./server &
  evloom tasks $!
  evloom tasks --json $! | jq '.loops[].tasks[] | select(.waiting > 60)')";

constexpr char metrics_examples[] = R"(Examples:
  evloom run -- ./server &
  evloom metrics $! >evloom.tmp && mv evloom.tmp evloom.prom)";

// CLI11 does not see the program and its arguments, so its usage line would leave them out.
class help_format : public CLI::Formatter {
 public:
  help_format() { column_width(28); }

  std::string make_usage(const CLI::App* app, std::string name) const override {
    std::string usage = Formatter::make_usage(app, name);
    if (app->get_prefix_command()) usage.insert(usage.size() - 1, " -- PROGRAM [ARGUMENT...]");
    return usage;
  }
};

CLI::Option* add_text(CLI::App& command, const char* name, const char* kind, const char* help) {
  return command.add_option(name, CLI::callback_t(), help)->type_name(kind)->take_last();
}

std::string text_given(const CLI::App& command, const char* name) {
  return command.get_option(name)->results().back();
}

// CLI11 accepts --flag=off, and counts the flag as given.
bool flag_given(const CLI::App& command, const std::string& name) {
  for (const std::string& value : command.get_option(name)->results())
    if (value != "true") throw failure(name + " takes no value", usage_status);
  return command.count(name) > 0;
}

CLI::App& add_launcher(CLI::App& app, const char* name, const char* help, const char* footer) {
  CLI::App& command = *app.add_subcommand(name, help)->footer(footer)->prefix_command();
  add_text(command, "--backend", "NAME", "Use this backend, whatever the program asks for");
  add_text(command, "--stall", "DURATION", "Show where a callback holds its loop longer");
  command.add_flag("--fail-on-stall")
      ->description("End with status 123 if there was a stall")
      ->needs("--stall");
  command.add_flag("--virtual-time")
      ->description("Jump to the next timer whenever nothing is ready");
  command.add_flag("--all-clocks")
      ->description("Move time, clock_gettime and the like with the jumps")
      ->needs("--virtual-time");
  add_text(command, "--io-wait", "DURATION", "Real time to wait for I/O before each jump")
      ->needs("--virtual-time");
  add_text(command, "--shuffle", "SEED", "Vary the orders that libev leaves open");
  return command;
}

CLI::App& add_viewer(CLI::App& app, const char* name, const char* help, const char* footer) {
  CLI::App& command = *app.add_subcommand(name, help)->footer(footer);
  add_text(command, "PID", "", "A process started by 'evloom run' or 'evloom trace'")->required();
  return command;
}

pid_t pid_given(const CLI::App& command) {
  const std::string text = text_given(command, "PID");
  const std::uint64_t pid = parse_number("PID", text);
  if (pid == 0 || pid > INT_MAX) throw failure("there is no process " + text);
  return static_cast<pid_t>(pid);
}

inspect::settings settings_given(const CLI::App& command) {
  inspect::settings options;
  if (command.count("--stall") > 0) {
    options.stall_ns = parse_duration_ns("--stall", text_given(command, "--stall"));
    if (options.stall_ns == 0) throw failure("--stall: the limit must be above 0", usage_status);
  }
  options.fail_on_stall = flag_given(command, "--fail-on-stall");
  options.virtual_time = flag_given(command, "--virtual-time");
  options.all_clocks = flag_given(command, "--all-clocks");
  // There the C library has each clock function twice, for two widths of time_t.
  if (options.all_clocks && sizeof(long) < sizeof(std::int64_t))
    throw failure("--all-clocks needs a 64-bit machine", usage_status);
  options.fixed_io_wait = command.count("--io-wait") > 0;
  if (options.fixed_io_wait)
    options.io_wait_ns = parse_duration_ns("--io-wait", text_given(command, "--io-wait"));
  options.shuffle = command.count("--shuffle") > 0;
  if (options.shuffle)
    options.shuffle_seed = parse_number("--shuffle", text_given(command, "--shuffle"));
  if (command.count("--backend") > 0)
    options.backend = working_backend(text_given(command, "--backend"));
  return options;
}

// `separator` is the first "--", or `end`. The program may also begin before it.
[[noreturn]] void launch_given(const CLI::App& command, char** separator, char** end) {
  launch_request request;
  request.command = command.remaining();
  const std::string hint = "; see 'evloom " + command.get_name() + " --help'";
  if (!request.command.empty() && request.command[0].starts_with('-'))
    throw failure("there is no option " + request.command[0] + hint, usage_status);
  if (request.command.empty() && separator != end) ++separator;
  request.command.insert(request.command.end(), separator, end);
  if (request.command.empty()) throw failure("name a program to run" + hint, usage_status);

  request.options = settings_given(command);
  request.options.trace = command.get_name() == "trace";
  if (request.options.trace) request.trace_path = text_given(command, "--output");
  launch(request);
}

int run_command(int argc, char** argv) {
  CLI::App app("See inside any libev program, without recompiling it.", "evloom");
  app.formatter(std::make_shared<help_format>())->require_subcommand(0, 1);
  app.set_version_flag("-V,--version", std::string("evloom ") + evx_version(), "Print the version");
  app.footer(examples);

  CLI::App& run = add_launcher(app, "run", "Run a program on evloom's library", run_examples);
  CLI::App& trace = add_launcher(app, "trace", "Run a program and record a trace", trace_examples);
  add_text(trace, "-o,--output", "FILE", "Where to write Trace Event JSON")->required();
  CLI::App& top = add_viewer(app, "top", "Watch a running program's loops", top_examples);
  add_text(top, "-i,--interval", "DURATION", "Time between refreshes (default: 1s)");
  top.add_flag("--once")->description("Print one interval as text; the default off a terminal");
  top.add_flag("--json")->description("Print one interval as JSON");
  CLI::App& watchers =
      add_viewer(app, "watchers", "List what keeps each loop alive", watchers_examples);
  watchers.add_flag("--json")->description("Print JSON instead of a table");
  CLI::App& tasks = add_viewer(app, "tasks", "Show what each coroutine waits for", tasks_examples);
  tasks.add_flag("--all")->description("Give each task a line of its own");
  tasks.add_flag("--json")->description("Print JSON instead of a tree");
  CLI::App& metrics =
      add_viewer(app, "metrics", "Print figures in Prometheus's text format", metrics_examples);
  CLI::App& info = *app.add_subcommand("info", "Show the version and the backends that work here")
                        ->footer("Example:\n  evloom info");

  // CLI11 would interpret the program's arguments, so it never sees what follows "--".
  char** end = argv + argc;
  const std::string_view first = argc > 1 ? argv[1] : "";
  const bool launching = first == "run" || first == "trace";
  char** separator = launching ? std::find(argv, end, std::string_view("--")) : end;
  try {
    app.parse(static_cast<int>(separator - argv), argv);
  } catch (const CLI::Success& request) {
    std::ostringstream text;
    app.exit(request, text);
    print_text(text.str());
    return 0;
  } catch (const CLI::ParseError& error) {
    const std::vector<CLI::App*> chosen = app.get_subcommands();
    if (chosen.empty() && !first.starts_with('-'))
      throw failure("there is no command '" + std::string(first) +
                        "'; there are run, trace, top, watchers, tasks, metrics and info",
                    usage_status);
    const std::string name = chosen.empty() ? "" : chosen[0]->get_name() + ' ';
    throw failure(error.what() + ("; see 'evloom " + name + "--help'"), usage_status);
  }

  if (run) launch_given(run, separator, end);
  if (trace) launch_given(trace, separator, end);
  if (top) {
    const std::uint64_t interval_ns =
        top.count("--interval") > 0 ? parse_duration_ns("--interval", text_given(top, "--interval"))
                                    : inspect::second_ns;
    if (interval_ns < shortest_interval_ns)
      throw failure("--interval: the shortest is 50ms", usage_status);
    show_top(pid_given(top), interval_ns, flag_given(top, "--once"), flag_given(top, "--json"));
  } else if (watchers) {
    show_watchers(pid_given(watchers), flag_given(watchers, "--json"));
  } else if (tasks) {
    show_tasks(pid_given(tasks), flag_given(tasks, "--json"), !flag_given(tasks, "--all"));
  } else if (metrics) {
    show_metrics(pid_given(metrics));
  } else if (info) {
    show_info();
  } else {
    std::cerr << app.help();
    return usage_status;
  }
  return 0;
}

}  // namespace
}  // namespace evloom::cli

int main(int argc, char** argv) {
  std::setlocale(LC_CTYPE, "");
  try {
    return evloom::cli::run_command(argc, argv);
  } catch (const evloom::cli::failure& error) {
    evloom::cli::say(error.what());
    return error.status;
  } catch (const std::exception& error) {
    evloom::cli::say(error.what());
    return 1;
  }
}
