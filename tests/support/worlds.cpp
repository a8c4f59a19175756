#include "support/worlds.hpp"

#include <fnmatch.h>

#include <csignal>
#include <evloom/sim/simulation.hpp>
#include <evloom/sync.hpp>
#include <fstream>
#include <sstream>

#include "support/real_only.hpp"

namespace evloom::test {
namespace {

#if EVLOOM_TEST_HAS_SIM

// One host that runs what it is given, and a client that ends the run when that is done.
class stage {
 public:
  void run(const std::function<task<>()>& body) {
    body_ = &body;
    done_.reset();
    given_.set();
    audience_.restart();
    world_.run();
    if (thrown_) std::rethrow_exception(std::exchange(thrown_, nullptr));
  }

  std::string read(const std::string& path) const { return host_.read_file(path).value(path); }
  void append(const std::string& path, const std::string& text) const {
    host_.write_file(path, host_.read_file(path).value_or({}) + text);
  }
  void signal(int number) const { host_.signal(number); }

 private:
  task<> perform() {
    for (;; done_.set()) {
      co_await given_.wait();
      given_.reset();
      try {
        co_await (*body_)();
      } catch (...) {
        thrown_ = std::current_exception();
      }
    }
  }
  task<> watch() { co_await done_.wait(); }

  const std::function<task<>()>* body_ = nullptr;
  std::exception_ptr thrown_;
  event given_;
  event done_;
  // The tests rely on a real loop's order: first come, first served.
  sim::simulation world_{{.shuffle_tasks = false}};
  sim::host host_ = world_.add_host("tested", [this] { return perform(); });
  sim::host audience_ = world_.add_client("audience", [this] { return watch(); });
};

#else

struct stage {
  stage() { throw std::logic_error("this build has no simulation"); }
  void run(const std::function<task<>()>& /*body*/) {}
  std::string read(const std::string& /*path*/) const { return {}; }
  void append(const std::string& /*path*/, const std::string& /*text*/) const {}
  void signal(int /*number*/) const {}
};

#endif

std::unique_ptr<stage> current;

stage& current_stage() {
  if (current == nullptr) current = std::make_unique<stage>();
  return *current;
}

class stage_manager final : public ::testing::EmptyTestEventListener {
  void OnTestStart(const ::testing::TestInfo& test) override {
    const std::string name = std::string(test.test_suite_name()) + '.' + test.name();
    for (const auto& [pattern, need] : real_only) {
      if (fnmatch(pattern, name.c_str(), 0) == 0) GTEST_SKIP() << name << ": " << need;
    }
  }

  void OnTestEnd(const ::testing::TestInfo& test) override {
    EXPECT_TRUE(current != nullptr || test.result()->Skipped())
        << "it never used the simulated host: see tests/support/worlds.hpp";
    current.reset();
  }
};

bool choose_world() {
  const char* const name = getenv("EVLOOM_TEST_WORLD");
  if (name == nullptr) return false;
  if (std::string_view(name) != "simulated") {
    std::fputs("EVLOOM_TEST_WORLD must be \"simulated\" or unset\n", stderr);
    std::exit(EXIT_FAILURE);
  }
  ::testing::UnitTest::GetInstance()->listeners().Append(new stage_manager);
  return true;
}

// NOLINTNEXTLINE(bugprone-throwing-static-initialization): as GoogleTest registers its tests.
const bool simulates = choose_world();

}  // namespace

bool is_simulated() { return simulates; }

void run_on_host(const std::function<task<>()>& body) { current_stage().run(body); }

void add_to_file(const std::string& path, const std::string& text) {
  simulates ? current_stage().append(path, text) : append_to_file(path, text);
}

std::string text_at(const std::string& path) {
  if (simulates) return current_stage().read(path);
  const std::ifstream source(path, std::ios::binary);
  if (!source) throw std::runtime_error("cannot open " + path);
  std::ostringstream text;
  text << source.rdbuf();
  return text.str();
}

void raise_signal(int number) {
  if (simulates) return current_stage().signal(number);
  EXPECT_EQ(std::raise(number), 0);
}

}  // namespace evloom::test
