// Package types has the generic types that the generated bindings are written in.
package types

// The tags of an Option and of a Result.
const (
	OptionNone, ResultOk  = 0, 0
	OptionSome, ResultErr = 1, 1
)

// Option is a value that may be absent.
type Option[T any] struct {
	tag   uint8
	value T
}

func Some[T any](value T) Option[T] { return Option[T]{OptionSome, value} }
func None[T any]() Option[T]        { return Option[T]{} }

// Get returns the value, or else the zero value and false.
func (option Option[T]) Get() (T, bool) { return option.value, option.tag == OptionSome }
func (option Option[T]) Tag() uint8     { return option.tag }
func (option Option[T]) Some() T        { return option.value }

// Result is success with nothing, or a refusal. That is the only kind in the WIT.
type Result[T, E any] struct {
	tag     uint8
	refusal E
}

func Err[T, E any](refusal E) Result[T, E] { return Result[T, E]{ResultErr, refusal} }

func (result Result[T, E]) Tag() uint8 { return result.tag }
func (result Result[T, E]) Err() E     { return result.refusal }

// Unit is nothing.
type Unit struct{}

// Tuple2 is a pair.
type Tuple2[A, B any] struct {
	F0 A
	F1 B
}
