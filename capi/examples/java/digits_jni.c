/* The native methods of Digits.java. A failure becomes a RuntimeException. */
#include <jni.h>

#include "lite-c/global_c.h"

static int failed(JNIEnv* env, int status) {
    if (status)
        (*env)->ThrowNew(env, (*env)->FindClass(env, "java/lang/RuntimeException"),
                         LITE_get_last_error());
    return status;
}

JNIEXPORT jlong JNICALL Java_Digits_load(JNIEnv* env, jclass type, jstring path) {
    LiteNetwork network;
    if (failed(env, LITE_make_default_network(&network))) return 0;
    const char* text = (*env)->GetStringUTFChars(env, path, NULL);
    if (!text || failed(env, LITE_load_model_from_path(network, text)))
        LITE_destroy_network(network);
    if (text) (*env)->ReleaseStringUTFChars(env, path, text);
    return (jlong)network;
}

JNIEXPORT jobject JNICALL Java_Digits_memory(JNIEnv* env, jclass type, jlong network,
                                             jstring name) {
    LiteTensor tensor;
    size_t size;
    void* data;
    const char* text = (*env)->GetStringUTFChars(env, name, NULL);
    if (!text) return NULL;
    int status = LITE_get_io_tensor((LiteNetwork)network, text, LITE_IO, &tensor) ||
                 LITE_get_tensor_total_size_in_byte(tensor, &size) ||
                 LITE_get_tensor_memory(tensor, &data);
    (*env)->ReleaseStringUTFChars(env, name, text);
    return failed(env, status) ? NULL : (*env)->NewDirectByteBuffer(env, data, (jlong)size);
}

JNIEXPORT void JNICALL Java_Digits_run(JNIEnv* env, jclass type, jlong network) {
    failed(env, LITE_forward((LiteNetwork)network) || LITE_wait((LiteNetwork)network));
}

JNIEXPORT void JNICALL Java_Digits_destroy(JNIEnv* env, jclass type, jlong network) {
    failed(env, LITE_destroy_network((LiteNetwork)network));
}
