// The switches of a MegEngine Lite build, which programs test.
#pragma once

#define LITE_BUILD_WITH_MGE 1
#define LITE_BUILD_WITH_RKNPU 0
#define LITE_ENABLE_EXCEPTION 1
#define LITE_ENABLE_LOGGING 1

// lite looks for CUDA at run time. Define this as 1 to compile a program's CUDA paths.
#ifndef LITE_WITH_CUDA
#define LITE_WITH_CUDA 0
#endif
