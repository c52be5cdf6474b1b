// Reads a handwritten seven through cgo. From the repository's root:
//
//	export CGO_CFLAGS=$(lite-run config --cflags) CGO_LDFLAGS=$(lite-run config --libs)
//	go run capi/examples/go/digits.go models/digits.mge
package main

// #include <stdlib.h>
// #include "lite-c/global_c.h"
import "C"

import (
	"fmt"
	"log"
	"os"
	"unsafe"
)

var seven = [8][8]float32{
	{0, 0, 5, 16, 12, 2, 0, 0}, {0, 0, 4, 11, 16, 10, 0, 0}, {0, 0, 0, 0, 14, 11, 0, 0},
	{0, 0, 2, 4, 14, 14, 2, 0}, {0, 0, 13, 16, 16, 10, 4, 0}, {0, 0, 3, 10, 14, 0, 0, 0},
	{0, 0, 0, 15, 5, 0, 0, 0}, {0, 0, 6, 11, 0, 0, 0, 0},
}

func check(status C.int) {
	if status != 0 {
		log.Fatal(C.GoString(C.LITE_get_last_error()))
	}
}

// memory gives the address of a tensor of the network, which must hold size bytes.
func memory(network C.LiteNetwork, name string, size uintptr) unsafe.Pointer {
	text := C.CString(name)
	defer C.free(unsafe.Pointer(text))
	var tensor C.LiteTensor
	var held C.size_t
	var data unsafe.Pointer
	check(C.LITE_get_io_tensor(network, text, C.LITE_IO, &tensor))
	check(C.LITE_get_tensor_total_size_in_byte(tensor, &held))
	if uintptr(held) != size {
		log.Fatalf("%s has %d bytes, not %d", name, held, size)
	}
	check(C.LITE_get_tensor_memory(tensor, &data))
	return data
}

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: digits digits.mge")
	}
	path := C.CString(os.Args[1])
	defer C.free(unsafe.Pointer(path))
	var network C.LiteNetwork
	check(C.LITE_make_default_network(&network))
	defer C.LITE_destroy_network(network)
	check(C.LITE_load_model_from_path(network, path))

	// C may not keep a pointer to Go's memory, so the pixels are copied in.
	*(*[8][8]float32)(memory(network, "pixels", unsafe.Sizeof(seven))) = seven
	check(C.LITE_forward(network))
	check(C.LITE_wait(network))
	fmt.Println("digit:", *(*int32)(memory(network, "digit", 4)))
}
