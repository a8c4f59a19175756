option(EVLOOM_SIM "Build the simulation into libevloom" ON)
if(NOT EVLOOM_SIM OR NOT TARGET evloom)
  return()
endif()

# It is made of libevloom's hidden parts, so it is no library of its own.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
target_sources(evloom PRIVATE ${sources})
target_include_directories(evloom PRIVATE ${PROJECT_SOURCE_DIR}/src)

# For a project that needs the simulation to be there.
add_library(evloom_sim INTERFACE)
add_library(evloom::sim ALIAS evloom_sim)
target_link_libraries(evloom_sim INTERFACE evloom::evloom)
set_target_properties(evloom_sim PROPERTIES EXPORT_NAME sim)
