// Package elem describes element types once T is erased, and combines their
// values on the host.
package elem

import (
	"fmt"
	"hash/fnv"
	"io"
	"reflect"
	"sync"

	"github.com/ferrycomm/ferry/internal/fault"
	"github.com/ferrycomm/ferry/op"
)

// Kind is the arithmetic of an element type. The kernels use the same numbers.
type Kind uint8

// The kinds. Opaque values can only be moved.
const (
	Opaque Kind = iota
	Bool
	Int8
	Int16
	Int32
	Int64
	Uint8
	Uint16
	Uint32
	Uint64
	Float32
	Float64
	Complex64
	Complex128
	// Located is added to the kind of the Value of an op.Loc.
	Located Kind = 16
)

// locBytes is the size of an op.Loc of any integer or float.
const locBytes = 16

var kinds = [...]struct {
	name string
	size int
}{
	{"opaque", 1}, {"bool", 1},
	{"int8", 1}, {"int16", 2}, {"int32", 4}, {"int64", 8},
	{"uint8", 1}, {"uint16", 2}, {"uint32", 4}, {"uint64", 8},
	{"float32", 4}, {"float64", 8}, {"complex64", 8}, {"complex128", 16},
}

// Size returns the bytes in one value; opaque data counts in single bytes.
func (k Kind) Size() int {
	if k >= Located {
		return locBytes
	}
	return kinds[k].size
}

// ordered reports whether the kind is that of an integer or a float.
func (k Kind) ordered() bool { return k >= Int8 && k <= Float64 }

// Code identifies an element type between ranks by its structure, not its name:
// its kind if it is a scalar, its size and a hash of its fields.
type Code uint64

// Size returns the bytes in an element.
func (c Code) Size() int { return int(c >> 32) }

// String names the type as well as its code allows.
func (c Code) String() string {
	if kind := Kind(c); kind != Opaque && int(kind) < len(kinds) {
		return kinds[kind].name
	}
	return fmt.Sprintf("a %d-byte type (layout %06x)", c.Size(), uint32(c)>>8)
}

// Type is an element type. An array has the Kind of its values.
type Type struct {
	Name        string
	Kind        Kind
	Size, Align int
	Code        Code
	// Err says why views cannot hold the type, or is nil.
	Err error
}

var described sync.Map // reflect.Type to *Type

// Of describes T.
func Of[T any]() *Type {
	if _, is := any((*T)(nil)).(*float64); is { // a solver's dot products spare the search
		return float64Type
	}
	return Describe(reflect.TypeFor[T]())
}

var float64Type = Describe(reflect.TypeFor[float64]())

// Describe describes t. Equal types give the same pointer.
func Describe(t reflect.Type) *Type {
	if e, ok := described.Load(t); ok {
		return e.(*Type)
	}
	e := &Type{Name: t.String(), Kind: kindOf(t), Size: int(t.Size()), Align: t.Align()}
	h := fnv.New32a()
	switch {
	case !writeLayout(h, t):
		e.Err = fault.Invalid("the element type %v holds pointers", t)
	case e.Size == 0:
		e.Err = fault.Invalid("the element type %v has no size", t)
	}
	e.Code = Code(e.Size)<<32 | Code(h.Sum32()<<8) | Code(scalarKind(t))
	stored, _ := described.LoadOrStore(t, e)
	return stored.(*Type)
}

// Values returns how many values of its Kind an element holds.
func (t *Type) Values() int { return t.Size / t.Kind.Size() }

func kindOf(t reflect.Type) Kind {
	switch {
	case t.Kind() == reflect.Array:
		return kindOf(t.Elem())
	case isLoc(t):
		return Located + scalarKind(t.Field(0).Type)
	}
	return scalarKind(t)
}

// isLoc goes by the fields, so that a type defined from an op.Loc is one too.
func isLoc(t reflect.Type) bool {
	if t.Kind() != reflect.Struct || t.NumField() != 2 || t.Size() != locBytes {
		return false
	}
	value, index := t.Field(0), t.Field(1)
	return value.Name == "Value" && scalarKind(value.Type).ordered() && index.Name == "Index" && index.Type == reflect.TypeFor[int64]()
}

func scalarKind(t reflect.Type) Kind {
	width := map[uintptr]Kind{1: 0, 2: 1, 4: 2, 8: 3}[t.Size()]
	switch k := t.Kind(); {
	case k == reflect.Bool:
		return Bool
	case k >= reflect.Int && k <= reflect.Int64:
		return Int8 + width
	case k >= reflect.Uint && k <= reflect.Uintptr:
		return Uint8 + width
	case k >= reflect.Float32 && k <= reflect.Complex128:
		return Float32 + Kind(k-reflect.Float32)
	}
	return Opaque
}

// writeLayout writes t's structure to w, and reports whether t is free of pointers.
func writeLayout(w io.Writer, t reflect.Type) bool {
	switch t.Kind() {
	case reflect.Array:
		_, _ = fmt.Fprintf(w, "[%d]", t.Len())
		return t.Len() == 0 || writeLayout(w, t.Elem())
	case reflect.Struct:
		for i := range t.NumField() {
			_, _ = fmt.Fprintf(w, "@%d", t.Field(i).Offset)
			if !writeLayout(w, t.Field(i).Type) {
				return false
			}
		}
		return true
	default:
		_, _ = io.WriteString(w, kinds[scalarKind(t)].name)
		return scalarKind(t) != Opaque
	}
}

// Check reports whether o is defined on the type.
func (t *Type) Check(o op.Op) error {
	var ok bool
	switch k := t.Kind; o {
	case op.Replace:
		ok = true
	case op.Sum, op.Prod:
		ok = k >= Int8 && k <= Complex128
	case op.Min, op.Max, op.AbsMax:
		ok = k.ordered() || k >= Located
	case op.And, op.Or, op.Xor:
		ok = k >= Bool && k <= Uint64
	default:
		return fault.Invalid("%v is not an op", o)
	}
	if !ok {
		return fault.Invalid("op.%v is not defined on %s", o, t.Name)
	}
	return nil
}
