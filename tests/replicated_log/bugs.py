"""Classic bugs, as edits to a copy of the example. PLANTED_BUG turns one of them on."""

import os
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]

# Each has the example's own statements, and those that take their place.
BUGS = {
    "acknowledging_before_sync": (
        """
    if (reply.verb == "yes") co_await save();
    (void)co_await with_timeout(peer_patience, send(peer, reply));
""",
        """
    (void)co_await with_timeout(peer_patience, send(peer, reply));
    if (reply.verb == "yes") co_await save();
""",
    ),
    "no_sync_of_the_directory": (
        """
    (co_await file_system::replace(state_path, state)).value(state_path);
""",
        """
    file draft = (co_await file::open("draft", open_mode::write)).value();
    (co_await draft.write_all(state)).value();
    (co_await draft.sync()).value();
    (co_await file_system::rename("draft", state_path)).value();
""",
    ),
    "one_read_for_one_message": (
        r"""
  const result<std::string_view> line = co_await input.read_until("\n");
  if (!line) co_return line.error();
  co_return parse(*line);
""",
        """
  const result<void> read = co_await input.fill();
  if (!read) co_return read.error();
  co_return parse(input.buffered());
""",
    ),
    "retry_applied_twice": (
        """
    if (std::find(log.begin(), log.end(), entry) == log.end()) log.push_back(entry);
""",
        """
    log.push_back(entry);
""",
    ),
    "trusting_the_wall_clock": (
        """
    request.ballot = promised_ + 1;
""",
        """
    request.ballot = loop::current().wall_now().time_since_epoch() / 1us;
""",
    ),
}

SWITCH = """
#include <cstdlib>
#include <string_view>
static bool is_planted(std::string_view bug) {
  const char* const chosen = std::getenv("PLANTED_BUG");
  return chosen != nullptr && chosen == bug;
}
"""


def planted_source():
    files = sorted((ROOT / "examples/cxx/replicated_log").glob("*.cpp"))
    source = "".join(file.read_text("utf-8") for file in files)
    for name, (right, wrong) in BUGS.items():
        if source.count(right) != 1:
            raise LookupError(f"{name} needs these lines once in the example:{right}")
        source = source.replace(
            right, f'\nif (is_planted("{name}")) {{{wrong}}} else {{{right}}}\n'
        )
    return SWITCH + source


def build(folder, libraries):
    source, program = Path(folder, "planted.cpp"), Path(folder, "planted")
    source.write_text(planted_source(), "utf-8")
    compiler = [os.environ.get("CXX", "c++"), "-std=c++20", "-pthread"]
    includes = [f"-I{ROOT}/include", f"-I{ROOT}/examples/cxx"]
    paths = [f"-Wl,-rpath,{Path(library).parent}" for library in libraries]
    subprocess.run([*compiler, *includes, source, *libraries, *paths, "-o", program], check=True)
    return program
