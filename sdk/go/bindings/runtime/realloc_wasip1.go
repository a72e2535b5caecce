package runtime

import "unsafe"

// The host never grows what it has allocated, since text is UTF-8 on both sides.
//
//go:wasmexport cabi_realloc
func cabiRealloc(_ unsafe.Pointer, _, align, size uintptr) unsafe.Pointer {
	return Allocate(nil, size, align)
}
