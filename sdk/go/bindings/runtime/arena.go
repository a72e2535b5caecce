// Package runtime is the memory that the host writes into, for the generated bindings.
//
// It stands in for the package that they name, which needs a newer Go and a download. It is one
// fixed arena, because the host allocates at times when Go's heap cannot be used: before the
// runtime has started, and while the collector may not read the clock.
package runtime

import (
	"runtime"
	"unsafe"
)

// Room for the largest table of nodes, and the largest answer of an import.
var arena [6 << 20 / 8]uint64

var used uintptr

// Allocate returns memory that lasts until a Release to an earlier Mark.
func Allocate(_ *runtime.Pinner, size, _ uintptr) unsafe.Pointer {
	start := used
	if used += (size + 7) / 8; used >= uintptr(len(arena)) {
		panic("the host has passed more than the SDK has room for")
	}
	return unsafe.Pointer(&arena[start])
}

// Mark is how much is in use.
func Mark() uintptr { return used }

// Release frees what has been allocated since a Mark.
func Release(mark uintptr) { used = mark }

// Unpin has nothing to do, since the arena never moves.
func Unpin() {}
