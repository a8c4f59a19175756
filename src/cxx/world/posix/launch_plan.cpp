#include <cstdlib>

#include "world/posix/launch.hpp"

namespace evloom::detail {
namespace {

std::vector<const char*> as_c_strings(const std::vector<std::string>& strings) {
  std::vector<const char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (const std::string& each : strings) pointers.push_back(each.c_str());
  pointers.push_back(nullptr);
  return pointers;
}

std::vector<std::string> places_of(const std::string& program) {
  if (program.empty() || program.find('/') != std::string::npos) return {program};
  const char* const setting = std::getenv("PATH");
  const std::string_view folders = setting != nullptr ? setting : "/bin:/usr/bin";
  std::vector<std::string> places;
  for (std::size_t begin = 0; begin <= folders.size();) {
    const std::string folder(folders.substr(begin, folders.find(':', begin) - begin));
    places.push_back((folder.empty() ? "." : folder) + '/' + program);
    begin += folder.size() + 1;
  }
  return places;
}

}  // namespace

launch_plan::launch_plan(const std::vector<std::string>& words, const process_options& wanted,
                         const std::array<int, 3>& far_ends)
    : options(wanted),
      pipe_ends(far_ends),
      places(places_of(words.front())),
      arguments(as_c_strings(words)) {
  if (options.environment) variables = as_c_strings(*options.environment);
}

}  // namespace evloom::detail
