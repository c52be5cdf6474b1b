// Reads a handwritten seven through JNI. From the repository's root, with JAVA_HOME set:
//
//   cc -shared -fPIC capi/examples/java/digits_jni.c -o /tmp/libdigits.so \
//       -I$JAVA_HOME/include -I$JAVA_HOME/include/linux $(lite-run config --cflags --libs)
//   java -Djava.library.path=/tmp capi/examples/java/Digits.java models/digits.mge
import java.nio.ByteBuffer;
import java.nio.ByteOrder;

public class Digits {
    private static final float[] SEVEN = {
        0, 0, 5, 16, 12, 2, 0, 0, 0, 0, 4, 11, 16, 10, 0, 0, 0, 0, 0, 0, 14, 11, 0, 0,
        0, 0, 2, 4, 14, 14, 2, 0, 0, 0, 13, 16, 16, 10, 4, 0, 0, 0, 3, 10, 14, 0, 0, 0,
        0, 0, 0, 15, 5, 0, 0, 0, 0, 0, 6, 11, 0, 0, 0, 0,
    };

    private static native long load(String path);

    /** A view of a tensor's memory, valid until the network is destroyed. */
    private static native ByteBuffer memory(long network, String name);

    private static native void run(long network);

    private static native void destroy(long network);

    public static void main(String[] arguments) {
        System.loadLibrary("digits");
        long network = load(arguments[0]);
        try {
            memory(network, "pixels").order(ByteOrder.nativeOrder()).asFloatBuffer().put(SEVEN);
            run(network);
            int digit = memory(network, "digit").order(ByteOrder.nativeOrder()).getInt();
            System.out.println("digit: " + digit);
        } finally {
            destroy(network);
        }
    }
}
