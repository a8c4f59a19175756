# It links no core, so each test chooses one: the shared library, the archive or a variant.
# main is an archive member of its own, and gives way to a test's.
add_library(evloom_test_support STATIC support.cpp main.cpp)
target_include_directories(evloom_test_support
  PUBLIC ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(evloom_test_support PUBLIC GTest::gtest Threads::Threads ${CMAKE_DL_LIBS})
target_compile_options(evloom_test_support PRIVATE ${EVLOOM_TEST_OPTIMISATION})
file(REAL_PATH ${PROJECT_BINARY_DIR} build_dir)
target_compile_definitions(evloom_test_support PRIVATE EVLOOM_BUILD_DIR="${build_dir}/")
if(CMAKE_CXX_FLAGS MATCHES "--coverage")
  target_compile_definitions(evloom_test_support PRIVATE EVLOOM_TEST_COVERAGE)
endif()

# What the tests of libevloom link instead.
if(TARGET evloom)
  add_library(evloom_test_worlds STATIC worlds.cpp)
  target_link_libraries(evloom_test_worlds PUBLIC evloom_test_support evloom::evloom)
  target_compile_definitions(evloom_test_worlds PRIVATE EVLOOM_TEST_HAS_SIM=$<BOOL:${EVLOOM_SIM}>)
  target_compile_options(evloom_test_worlds PRIVATE ${EVLOOM_TEST_OPTIMISATION})
endif()

# For a test that needs io_uring: COMMAND needs_ring PROGRAM..., with SKIP_RETURN_CODE 77.
if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
  add_executable(needs_ring needs_ring.cpp)
  target_link_libraries(needs_ring PRIVATE evloom::ev)
endif()
