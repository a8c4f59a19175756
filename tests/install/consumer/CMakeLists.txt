# A user's project. It enables C++ only if it uses the C++ API, since a C project must not have to.
cmake_minimum_required(VERSION 3.25)
project(consumer LANGUAGES C)
if(USE_CXX_API)
  enable_language(CXX)
endif()

if(FROM_FOLDER)
  add_subdirectory(${FROM_FOLDER} evloom EXCLUDE_FROM_ALL)
elseif(FROM_GIT)
  include(FetchContent)
  FetchContent_Declare(evloom GIT_REPOSITORY ${FROM_GIT} GIT_TAG main)
  FetchContent_MakeAvailable(evloom)
else()
  find_package(evloom 1.0 REQUIRED)
endif()

if(CMAKE_BUILD_TYPE OR DEFINED BUILD_TESTING OR DEFINED CMAKE_CXX_STANDARD)
  message(FATAL_ERROR "evloom changed this project's settings")
endif()

add_executable(shared main.c)
target_link_libraries(shared PRIVATE evloom::ev)

add_executable(static main.c)
target_link_libraries(static PRIVATE evloom::ev_static)

if(USE_CXX_API)
  add_executable(cxx main.cpp)
  target_link_libraries(cxx PRIVATE evloom::evloom)
endif()
