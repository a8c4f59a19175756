#pragma once

#define EVLOOM_API __attribute__((visibility("default")))
