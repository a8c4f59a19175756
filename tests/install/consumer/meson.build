project('consumer', 'c', 'cpp', default_options: ['cpp_std=c++20'])

evloom = import('cmake').subproject('evloom')
executable('shared', 'main.c', dependencies: evloom.dependency('ev'))
executable('static', 'main.c', dependencies: evloom.dependency('ev_static'))
executable('cxx', 'main.cpp', dependencies: [evloom.dependency('evloom'), evloom.dependency('ev')])
