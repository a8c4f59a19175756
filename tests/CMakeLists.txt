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

file(GLOB suites CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */CMakeLists.txt)
foreach(suite IN LISTS suites)
  cmake_path(GET suite PARENT_PATH folder)
  if(NOT EVLOOM_TESTS OR folder IN_LIST EVLOOM_TESTS OR folder STREQUAL "support")
    add_subdirectory(${folder})
  endif()
endforeach()
