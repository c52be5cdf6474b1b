/* Marks what liblite.so exports. */
#ifndef LITE_MACRO_H_
#define LITE_MACRO_H_

#define LITE_API __attribute__((visibility("default")))

#endif
