package expr

import (
	"fmt"
	"math"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"
	"cel.dev/cel-go/interpreter"
)

const (
	// bytesPerStep is how much text can be compared or hashed in the time of one step.
	bytesPerStep = 32
	// slotBytes is the memory of one element of a list.
	slotBytes = 16
	// longNumberBytes is the longest text of a double that is written without an exponent.
	longNumberBytes = 330
)

// effort is an amount of time and memory. It is counted from the operands, not
// measured, so it is the same on every broker.
type effort struct {
	// steps stands for time. One step is about the time to compare two small values.
	steps int64
	// bytes is the memory of the values that are built, including those dropped again.
	bytes int64
}

var (
	evalLimit    = effort{steps: 20_000_000, bytes: 64 << 20}
	compileLimit = effort{steps: 4_000_000, bytes: 16 << 20}
)

// meter counts work before it is done, and stops at a limit.
//
// It complements CEL's own cost, which is added only after a call has returned,
// and which takes many calls on values of unknown type to cost 1 whatever their size.
//
// A meter stops by panicking with CEL's cancellation error, as CEL's cost limit
// does, because an error value could be absorbed by || or exists. A program's
// Eval turns that panic into an error. Elsewhere, use run.
type meter struct{ used, limit effort }

func (m *meter) step(n int64) {
	if n > m.limit.steps-m.used.steps {
		cancel("cost limit exceeded: more than %d steps are needed", m.limit.steps)
	}
	m.used.steps += n
}

// scan counts reading this many bytes of text.
func (m *meter) scan(bytes int64) { m.step(bytes / bytesPerStep) }

// build counts memory that may stay in use.
func (m *meter) build(bytes int64) {
	m.borrow(bytes)
	m.used.bytes += bytes
}

// borrow checks that there is room for memory that is needed only during one call.
func (m *meter) borrow(bytes int64) {
	if bytes > m.limit.bytes-m.used.bytes {
		cancel("cost limit exceeded: more than %d MiB of memory is needed", m.limit.bytes>>20)
	}
}

func cancel(format string, limit int64) {
	panic(interpreter.EvalCancelledError{Cause: interpreter.CostLimitExceeded, Message: fmt.Sprintf(format, limit)})
}

// run calls f, and returns an error if a meter stopped it.
func run(f func()) (err error) {
	defer func() {
		switch r := recover().(type) {
		case nil:
		case interpreter.EvalCancelledError:
			err = r
		default:
			panic(r)
		}
	}()
	f()
	return nil
}

// extent is the size of a value with all that it holds. A part that is held
// twice counts twice, since whatever reads the value reads that part twice.
type extent struct{ values, text, depth int64 }

// compareSteps is the time to compare each of n values, which make up the
// extent, with another. What they hold is slower to reach than they are.
func (e extent) compareSteps(n int64) int64 { return n + 4*(e.values-n) + e.text/bytesPerStep }

// read counts reading the whole of a value, and returns its extent. It counts
// as it goes, so it also stops on a value that holds 2^60 shared parts.
func (m *meter) read(value ref.Val) extent {
	var e extent
	m.visit(value, 0, &e)
	m.scan(e.text)
	return e
}

// visit takes CEL's values, and the Go values that they wrap. It looks at the
// latter where it can, which saves an allocation for each part of an object.
func (m *meter) visit(value any, depth int64, e *extent) {
	m.step(1)
	e.values++
	e.depth = max(e.depth, depth)
	switch v := value.(type) {
	case string:
		e.text += int64(len(v))
	case types.String:
		e.text += int64(len(v))
	case types.Bytes:
		e.text += int64(len(v))
	case float64:
		e.text += numberBytes(v)
	case types.Double:
		e.text += numberBytes(float64(v))
	case []any:
		for _, element := range v {
			m.visit(element, depth+1, e)
		}
	case map[string]any:
		for key, element := range v {
			e.text += int64(len(key))
			m.visit(element, depth+1, e)
		}
	case *types.Optional:
		if v.HasValue() {
			m.visit(v.GetValue(), depth+1, e)
		}
	case ref.Val:
		m.visitContainer(v, depth, e)
	}
}

func (m *meter) visitContainer(value ref.Val, depth int64, e *extent) {
	container, ok := value.(traits.Iterable)
	if !ok {
		return
	}
	switch native := value.Value().(type) {
	case []any, map[string]any:
		m.visit(native, depth, e)
		return
	}
	mapper, isMap := value.(traits.Mapper)
	m.step(8) // Making an iterator is slower than visiting a value.
	for it := container.Iterator(); it.HasNext() == types.True; {
		element := it.Next()
		m.visit(element, depth+1, e)
		if isMap {
			element, _ = mapper.Find(element)
			m.visit(element, depth+1, e)
		}
	}
}

// numberBytes is the text that a double such as 1e300 takes beyond that of an ordinary number.
func numberBytes(f float64) int64 {
	if _, exponent := math.Frexp(f); exponent < -64 || exponent > 64 {
		return longNumberBytes
	}
	return 0
}

// convert counts turning the whole of a value into another form: text, a
// protobuf message or keys.
func (m *meter) convert(value ref.Val) extent {
	e := m.read(value)
	m.build(4*slotBytes*e.values + e.text)
	m.step(8 * e.values)
	return e
}

// print counts writing a value as text. The text of each level is copied into the level above.
func (m *meter) print(value ref.Val) extent {
	e := m.convert(value)
	m.build(e.text) // Hexadecimal doubles it.
	m.scan(e.depth * (e.values + e.text) / 4)
	return e
}

// textBytes is the length of a string or of bytes, and 0 for any other value.
func textBytes(value ref.Val) int64 {
	switch v := value.(type) {
	case types.String:
		return int64(len(v))
	case types.Bytes:
		return int64(len(v))
	case *types.Optional:
		if v.HasValue() {
			return textBytes(v.GetValue())
		}
	}
	return 0
}

// length is the number of elements of a list or a map, and 0 for any other value.
func length(value ref.Val) int64 {
	switch v := value.(type) {
	case traits.Lister:
		return integer(v.Size())
	case traits.Mapper:
		return integer(v.Size())
	}
	return 0
}

// integer is the value of an int, and 0 for any other value.
func integer(value ref.Val) int64 {
	n, _ := value.(types.Int)
	return int64(n)
}
