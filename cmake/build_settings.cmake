# Settings shared by every target. They are directory-scoped, so a parent project sees none of them.

get_property(evloom_multi_config GLOBAL PROPERTY GENERATOR_IS_MULTI_CONFIG)
if(evloom_stands_alone AND NOT evloom_multi_config AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

if(evloom_stands_alone)
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
  set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
  set(CMAKE_ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
endif()

add_compile_options(-Wall -Wextra $<$<BOOL:${EVLOOM_WERROR}>:-Werror>)

if(EVLOOM_SANITIZE)
  add_compile_options(-fsanitize=${EVLOOM_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${EVLOOM_SANITIZE})
endif()
