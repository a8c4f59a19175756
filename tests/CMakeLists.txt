find_package(GTest REQUIRED)
find_package(Threads REQUIRED)

set(EVLOOM_TESTS "" CACHE STRING "Folders under tests/ to build (default: all)")
set(EVLOOM_TEST_OPTIMISATION -O0 CACHE STRING "Optimisation flag for the tests' own code")

# Compiling dominates the time that the tests take, so they skip optimisation by default.
function(evloom_gtest name)
  add_executable(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE GTest::gtest Threads::Threads)
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_compile_options(${name} PRIVATE ${EVLOOM_TEST_OPTIMISATION})
endfunction()

# Adds NAME_readiness and NAME_io_uring. The second is skipped where libevloom can have no ring,
# because it would fall back and pass on readiness.
function(evloom_engine_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "COMMAND;LABELS;ENVIRONMENT")
  list(POP_FRONT arg_COMMAND program)
  if(TARGET ${program})
    set(program $<TARGET_FILE:${program}>)
  endif()
  add_test(NAME ${name}_readiness COMMAND ${program} ${arg_COMMAND})
  if(EVLOOM_CXX_IO_URING AND EVLOOM_CXX_URING_IS_RECENT)
    add_test(NAME ${name}_io_uring COMMAND needs_ring ${program} ${arg_COMMAND})
  else()
    add_test(NAME ${name}_io_uring COMMAND sh -c "exit 77")
  endif()
  foreach(engine IN ITEMS readiness io_uring)
    set(environment EVLOOM_ENGINE=${engine} ${arg_ENVIRONMENT})
    set_tests_properties(${name}_${engine} PROPERTIES TIMEOUT 300 SKIP_RETURN_CODE 77
      LABELS "${arg_LABELS}" ENVIRONMENT "${environment}")
  endforeach()
endfunction()

# Adds NAME_simulated, which runs each test of a suite on a simulated host: see support/worlds.hpp.
function(evloom_simulated_test name program)
  if(EVLOOM_SIM)
    add_test(NAME ${name}_simulated COMMAND ${program} --gtest_brief=1 ${ARGN})
    set_tests_properties(${name}_simulated PROPERTIES TIMEOUT 300
      ENVIRONMENT EVLOOM_TEST_WORLD=simulated)
  endif()
endfunction()

file(GLOB suites CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */CMakeLists.txt)
foreach(suite IN LISTS suites)
  cmake_path(GET suite PARENT_PATH folder)
  if(NOT EVLOOM_TESTS OR folder IN_LIST EVLOOM_TESTS OR folder STREQUAL "support")
    add_subdirectory(${folder})
  endif()
endforeach()
