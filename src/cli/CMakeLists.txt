# The evloom command. src/inspect has looked for its libraries, and said so if one is missing.
if(NOT TARGET evloom_observer)
  return()
endif()

find_package(Threads REQUIRED)

add_executable(evloom_cli
  backends.cpp json.cpp launch.cpp main.cpp monitor.cpp program.cpp session_file.cpp stalls.cpp
  symbols.cpp table.cpp text.cpp top.cpp top_page.cpp trace_file.cpp trace_writer.cpp viewer.cpp
  watcher_text.cpp watchers.cpp)
target_sources(evloom_cli PRIVATE activity.cpp loop_text.cpp metrics.cpp task_view.cpp tasks.cpp)
# The stacks of stalls, and --fail-on-stall.
target_sources(evloom_cli PRIVATE
  code_file.cpp mappings.cpp stack_text.cpp stall_watch.cpp thread_sample.cpp unwind.cpp verdict.cpp
  x86_code.cpp)
set_target_properties(evloom_cli PROPERTIES
  OUTPUT_NAME evloom
  RUNTIME_OUTPUT_DIRECTORY $<1:${PROJECT_BINARY_DIR}/bin>)
add_dependencies(evloom_cli ev evloom_guide evloom_clocks evloom_observed_ev)
target_include_directories(evloom_cli PRIVATE ${PROJECT_SOURCE_DIR}/src)

# The static core, so that `evloom info` speaks for this build whatever the library path holds.
target_link_libraries(evloom_cli PRIVATE
  evloom::ev_static CLI11::CLI11 nlohmann_json::nlohmann_json PkgConfig::libdw PkgConfig::ncursesw
  Threads::Threads)

file(RELATIVE_PATH observer_folder
  ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR}/evloom)
set_source_files_properties(launch.cpp PROPERTIES
  COMPILE_DEFINITIONS EVLOOM_INSTALLED_OBSERVER_FOLDER="${observer_folder}")

# These run once, and optimising their templates would take most of the build's time.
set_source_files_properties(main.cpp json.cpp metrics.cpp PROPERTIES COMPILE_OPTIONS -O0)

if(EVLOOM_INSTALL)
  install(TARGETS evloom_cli RUNTIME DESTINATION ${CMAKE_INSTALL_BINDIR})
  install(FILES completion.bash RENAME evloom
    DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
endif()
