// Presents the cases of the program in EVLOOM_FAULT_PROGRAM as GoogleTest tests. They mostly
// sleep, so EVLOOM_FAULT_JOBS of them run at a time, ahead of the tests that report them.
#include <sys/wait.h>

#include <atomic>
#include <cstdio>
#include <deque>
#include <future>
#include <sstream>
#include <thread>

#include "support/support.hpp"

namespace {

constexpr int skip_status = 77;

struct outcome {
  int wait_status = -1;
  std::string output;
};

outcome run_program(const std::string& argument) {
  const std::string command = "exec \"$EVLOOM_FAULT_PROGRAM\" " + argument + " 2>&1 </dev/null";
  outcome result;
  FILE* output = popen(command.c_str(), "re");
  if (output == nullptr) return result;
  for (int byte = 0; (byte = getc(output)) != EOF;) result.output += static_cast<char>(byte);
  result.wait_status = pclose(output);
  return result;
}

struct fault_case {
  std::string name;
  const ::testing::TestInfo* test = nullptr;
  std::promise<outcome> result;
};

class report : public ::testing::Test {
 public:
  explicit report(fault_case& subject) : subject_(subject) {}

  void TestBody() override {
    const auto [status, output] = subject_.result.get_future().get();
    if (WIFEXITED(status) && WEXITSTATUS(status) == skip_status) GTEST_SKIP() << output;
    EXPECT_EQ(status, 0) << output;
  }

 private:
  fault_case& subject_;
};

class case_pool : public ::testing::Environment {
 public:
  case_pool() {
    setenv("LIBEV_FLAGS", std::to_string(evloom::test::backend()).c_str(), 1);
    if (evloom::test::backend() == 0) unsetenv("LIBEV_FLAGS");
    listing_ = run_program("--list");
    std::istringstream names(listing_.wait_status == 0 ? listing_.output : "");
    for (std::string name; names >> name;) add(name);
  }

  bool is_empty() const { return cases_.empty(); }
  const std::string& listing() const { return listing_.output; }

  void SetUp() override {
    const char* jobs = getenv("EVLOOM_FAULT_JOBS");
    for (int left = jobs != nullptr ? std::stoi(jobs) : 1; left > 0; --left)
      workers_.emplace_back([this] { work(); });
  }

  void TearDown() override { workers_.clear(); }

 private:
  void add(const std::string& name) {
    fault_case& subject = cases_.emplace_back();
    subject.name = name;
    const size_t dot = name.find('.');
    subject.test = ::testing::RegisterTest(name.substr(0, dot).c_str(), name.c_str() + dot + 1,
                                           nullptr, nullptr, __FILE__, __LINE__,
                                           [&subject] { return new report(subject); });
  }

  void work() {
    for (size_t index = 0; (index = next_++) < cases_.size();) {
      fault_case& subject = cases_[index];
      if (subject.test->should_run()) subject.result.set_value(run_program(subject.name));
    }
  }

  outcome listing_;
  std::deque<fault_case> cases_;
  std::atomic<size_t> next_ = 0;
  std::vector<std::jthread> workers_;
};

// NOLINTNEXTLINE(bugprone-throwing-static-initialization): an exception should fail the test.
const auto* const pool =
    static_cast<case_pool*>(::testing::AddGlobalTestEnvironment(new case_pool));

TEST(program, lists_its_cases) { EXPECT_FALSE(pool->is_empty()) << pool->listing(); }

}  // namespace
