foreach(example IN ITEMS stdin_timeout echo proxy)
  add_executable(${example} ${example}.cpp)
  target_link_libraries(${example} PRIVATE evloom::evloom)
endforeach()

if(TARGET evloom::tls)
  add_executable(tls_proxy tls_proxy.cpp)
  target_link_libraries(tls_proxy PRIVATE evloom::tls)
endif()

# kv and httpd keep all but main in a library, so that another program can run the same server.
# Each is compiled as one unit, because parsing the headers is most of the work.
function(add_server_example name)
  list(TRANSFORM ARGN PREPEND ${name}/)
  add_library(${name}_parts OBJECT ${ARGN})
  set_target_properties(${name}_parts PROPERTIES UNITY_BUILD ${EVLOOM_UNITY})
  target_include_directories(${name}_parts PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
  target_link_libraries(${name}_parts PUBLIC evloom::evloom)
  add_executable(${name} ${name}/main.cpp)
  target_link_libraries(${name} PRIVATE ${name}_parts)
endfunction()

add_server_example(kv commands.cpp log.cpp protocol.cpp session.cpp store.cpp)

find_library(EVLOOM_HTTP_PARSER_LIBRARY http_parser)
find_path(EVLOOM_HTTP_PARSER_INCLUDE http_parser.h)
if(EVLOOM_HTTP_PARSER_LIBRARY AND EVLOOM_HTTP_PARSER_INCLUDE)
  add_server_example(httpd request.cpp response.cpp site.cpp)
  target_include_directories(httpd_parts SYSTEM PRIVATE ${EVLOOM_HTTP_PARSER_INCLUDE})
  target_link_libraries(httpd_parts PUBLIC ${EVLOOM_HTTP_PARSER_LIBRARY})
else()
  message(STATUS "The httpd example needs libhttp-parser, and is left out")
endif()
