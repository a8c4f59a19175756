// A second OpenSSL library context, for simulated hosts alone. The default one, which real
// connections and the rest of the program use, is never touched.
#include <openssl/core_dispatch.h>
#include <openssl/core_names.h>
#include <openssl/provider.h>
#include <openssl/rand.h>

#include <algorithm>
#include <array>

#include "simulated_host.hpp"

namespace evloom::tls {
namespace {

constexpr const char* generator_name = "evloom-simulated";

// The generator has no state of its own, so there is nothing to make, seed, lock or free.
void* make_generator(void* provider, void*, const OSSL_DISPATCH*) { return provider; }
void free_generator(void*) {}
int succeed(void*) { return 1; }
int instantiate(void*, unsigned, int, const unsigned char*, std::size_t, const OSSL_PARAM*) {
  return 1;
}

int generate(void*, unsigned char* bytes, std::size_t count, unsigned, int, const unsigned char*,
             std::size_t) try {
  simulated_host* const host = simulated_host::current();
  if (host == nullptr) return 0;
  std::generate_n(bytes, count, [host] { return static_cast<unsigned char>(host->random()); });
  return 1;
} catch (const std::bad_alloc&) {
  return 0;
}

int describe_generator(void*, OSSL_PARAM* wanted) {
  const auto answer = [wanted](const char* name, int value) {
    OSSL_PARAM* const found = OSSL_PARAM_locate(wanted, name);
    return found == nullptr || OSSL_PARAM_set_int(found, value) == 1;
  };
  return answer(OSSL_RAND_PARAM_STATE, EVP_RAND_STATE_READY) &&
                 answer(OSSL_RAND_PARAM_STRENGTH, 256) &&
                 answer(OSSL_RAND_PARAM_MAX_REQUEST, 1 << 16)
             ? 1
             : 0;
}

template <class Function>
OSSL_DISPATCH entry(int number, Function* function) noexcept {
  return {number, reinterpret_cast<void (*)()>(function)};
}

const OSSL_ALGORITHM* list_algorithms(void*, int operation, int* must_not_cache) {
  static const std::array functions{
      entry<OSSL_FUNC_rand_newctx_fn>(OSSL_FUNC_RAND_NEWCTX, make_generator),
      entry<OSSL_FUNC_rand_freectx_fn>(OSSL_FUNC_RAND_FREECTX, free_generator),
      entry<OSSL_FUNC_rand_instantiate_fn>(OSSL_FUNC_RAND_INSTANTIATE, instantiate),
      entry<OSSL_FUNC_rand_uninstantiate_fn>(OSSL_FUNC_RAND_UNINSTANTIATE, succeed),
      entry<OSSL_FUNC_rand_enable_locking_fn>(OSSL_FUNC_RAND_ENABLE_LOCKING, succeed),
      entry<OSSL_FUNC_rand_generate_fn>(OSSL_FUNC_RAND_GENERATE, generate),
      entry<OSSL_FUNC_rand_get_ctx_params_fn>(OSSL_FUNC_RAND_GET_CTX_PARAMS, describe_generator),
      OSSL_DISPATCH{}};
  static const std::array generators{
      OSSL_ALGORITHM{generator_name, "provider=evloom", functions.data(), nullptr},
      OSSL_ALGORITHM{}};
  *must_not_cache = 0;
  return operation == OSSL_OP_RAND ? generators.data() : nullptr;
}

int start_provider(const OSSL_CORE_HANDLE* handle, const OSSL_DISPATCH*,
                   const OSSL_DISPATCH** offered, void** provider) {
  static const std::array functions{entry<OSSL_FUNC_provider_query_operation_fn>(
                                        OSSL_FUNC_PROVIDER_QUERY_OPERATION, list_algorithms),
                                    OSSL_DISPATCH{}};
  *offered = functions.data();
  *provider = const_cast<OSSL_CORE_HANDLE*>(handle);
  return 1;
}

}  // namespace

OSSL_LIB_CTX* seeded_library() {
  // Never freed: a connection in a static object may outlast any destructor here.
  static OSSL_LIB_CTX* const library = [] {
    owned<OSSL_LIB_CTX> made = own(OSSL_LIB_CTX_new());
    if (OSSL_PROVIDER_add_builtin(made.get(), generator_name, start_provider) != 1 ||
        OSSL_PROVIDER_load(made.get(), generator_name) == nullptr ||
        OSSL_PROVIDER_load(made.get(), "default") == nullptr ||
        RAND_set_DRBG_type(made.get(), generator_name, nullptr, nullptr, nullptr) != 1) {
      throw load_failure{take_openssl_error(), {}};
    }
    return made.release();
  }();
  return library;
}

}  // namespace evloom::tls
