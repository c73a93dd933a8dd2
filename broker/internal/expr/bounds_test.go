package expr

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/decls"
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/types"
)

func compileAny(source string) (program, error) {
	return compile(eventEnv, source, "anything", func(*cel.Type) bool { return true })
}

func mustCompile(t *testing.T, source string) program {
	t.Helper()
	p, err := compileAny(source)
	if err != nil {
		t.Fatalf("%s: %v", source, err)
	}
	return p
}

func mustEnv(t *testing.T) *cel.Env {
	t.Helper()
	env, err := eventEnv()
	if err != nil {
		t.Fatal(err)
	}
	return env
}

// allocated returns the bytes that f allocates.
func allocated(f func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

func names(n int) []any {
	list := make([]any, n)
	for i := range list {
		list[i] = fmt.Sprint("name-", i)
	}
	return list
}

func TestEveryFunctionAndMacroHasABound(t *testing.T) {
	env := mustEnv(t)
	for name := range env.Functions() {
		if _, stated := bounds[name]; !stated {
			t.Errorf("%s has no bound; read what it does, and add it to bounds", name)
		}
	}
	for name := range bounds {
		if !env.HasFunction(name) {
			t.Errorf("%s has a bound, but is not a function", name)
		}
	}
	// loopSize relies on the form of the loops that these expand to.
	known := " has all exists exists_one map filter optMap optFlatMap sortBy "
	for _, macro := range env.Macros() {
		if !strings.Contains(known, " "+macro.Function()+" ") {
			t.Errorf("the macro %s is new; check that loopSize and markOperands bound it", macro.Function())
		}
	}
}

// callOf writes a call of an overload, or returns "" if no expression can spell one.
func callOf(name string, overload *decls.OverloadDecl, argument func(*types.Type) string) string {
	var args []string
	for _, t := range overload.ArgTypes() {
		args = append(args, argument(t))
	}
	symbol, isOperator := operators.FindReverse(name)
	switch {
	case name == operators.Index:
		return args[0] + "[" + args[1] + "]"
	case name == operators.OptIndex:
		return args[0] + "[?" + args[1] + "]"
	case isOperator && symbol != "" && len(args) == 1:
		return symbol + args[0]
	case isOperator && symbol != "":
		return args[0] + " " + symbol + " " + args[1]
	case name == "in" || strings.ContainsAny(name[:1], "_@"):
		return ""
	case overload.IsMemberFunction():
		return args[0] + "." + name + "(" + strings.Join(args[1:], ", ") + ")"
	default:
		return name + "(" + strings.Join(args, ", ") + ")"
	}
}

// forEachOverload calls f with a call of each overload, on the fields that operandsOfLength gives.
func forEachOverload(t *testing.T, f func(source string)) {
	var argument func(*types.Type) string
	argument = func(declared *types.Type) string {
		switch declared.Kind() {
		case types.TypeParamKind, types.DynKind:
			return "object.string"
		case types.OpaqueKind:
			return "optional.of(" + argument(declared.Parameters()[0]) + ")"
		case types.ListKind:
			if declared.Parameters()[0].Kind() == types.OpaqueKind {
				return "object.optionals"
			}
		}
		return "object['" + declared.TypeName() + "']"
	}
	calls := 0
	for name, function := range mustEnv(t).Functions() {
		for _, overload := range function.OverloadDecls() {
			if source := callOf(name, overload, argument); source != "" {
				f(source)
				calls++
			}
		}
	}
	if calls < 200 {
		t.Errorf("only %d overloads were called", calls)
	}
}

func operandsOfLength(n int) object {
	text, entries, optionals := strings.Repeat("a", 10*n), object{}, []any{}
	for _, name := range names(n) {
		entries[name.(string)] = name
		optionals = append(optionals, types.OptionalOf(types.String(name.(string))))
	}
	return object{
		"string": text, "bytes": []byte(text), "list": names(n), "map": entries, "optionals": optionals,
		"int": int64(n), "uint": uint64(n), "double": 1.5, "bool": true, "null_type": nil,
		"google.protobuf.Timestamp": types.String("2024-01-02T03:04:05Z").ConvertToType(types.TimestampType),
		"google.protobuf.Duration":  types.String("90m").ConvertToType(types.DurationType),
	}
}

// This catches a bound that is wrong, and an overload that a new library adds to a known function.
func TestNoOverloadAllocatesPastTheLimit(t *testing.T) {
	large := operandsOfLength(20_000)
	forEachOverload(t, func(source string) {
		p := mustCompile(t, source)
		p.limit = effort{steps: 5_000, bytes: 16 << 10}
		if bytes := allocated(func() { _, _, _ = p.plan.Eval(p.newEvaluation(large, nil)) }); bytes > 64<<10 {
			t.Errorf("%s allocated %d bytes", source, bytes)
		}
	})
}

// sameAsUnbounded compares an evaluation with that of CEL alone, and returns the latter's error.
func sameAsUnbounded(t *testing.T, source string, o object) error {
	t.Helper()
	env := mustEnv(t)
	checked, issues := env.Compile(source)
	if issues.Err() != nil {
		t.Fatalf("%s: %v", source, issues.Err())
	}
	plain, err := env.Program(checked, cel.CostLimit(costLimit), cel.EvalOptions(cel.OptOptimize))
	if err != nil {
		t.Fatalf("%s: %v", source, err)
	}
	want, wantDetails, wantErr := plain.Eval(object{objectVar: o, oldObjectVar: o})
	p := mustCompile(t, source)
	got, details, err := p.plan.Eval(p.newEvaluation(o, o))
	switch {
	case (err == nil) != (wantErr == nil):
		t.Errorf("%s: got the error %.200v, want %.200v", source, err, wantErr)
	case err == nil && types.Equal(got, want) != types.True:
		t.Errorf("%s: got %.200v, want %.200v", source, got, want)
	case err == nil && *details.ActualCost() > *wantDetails.ActualCost():
		t.Errorf("%s: CEL's cost rose from %d to %d", source, *wantDetails.ActualCost(), *details.ActualCost())
	}
	return wantErr
}

func TestBoundsChangeNoResult(t *testing.T) {
	small := operandsOfLength(3)
	forEachOverload(t, func(source string) { _ = sameAsUnbounded(t, source, small) })
	for _, source := range []string{
		"object.map.all(k, object.map[k] == oldObject.map[?k].orValue(''))",
		"object.map[?object.string].or(object.?map[object.list[0]])",
		"object.list[object.int - 1] + object.list[object.bool ? 0 : 1]",
		"(object.list + [dyn(1)] + object.list.map(x, [x])).slice(2, 5).reverse()",
		"object.list.filter(x, x in ['name-1', 'b']) + [?object.?none, ?object.?int]",
		"{object.string: 1, ?'b': object.?none, ?object.list[0]: object.?int}",
		"{2: 'a', 'b': 'c', 1: 'd'}.filter(k, k != 'b').sort()",
		"object.?none.orValue([]).exists_one(x, x) || object.list.distinct().all(x, x.startsWith('n'))",
		"object.list.sortBy(x, -int(x.split('-')[1])).first().optMap(x, x + '!').optFlatMap(x, optional.of([x]))",
		"[[], [object.list]].flatten(2).join('/').replace('/', '--', 1)",
		"type(object.list) == list && type(object.map) == map && [1].all(list, list == 1)",
		"google.protobuf.ListValue{values: object.list}[0].matches(object.list[0])",
		"'%s %.2f'.format([object.map, object.double]) + string(duration('1h'))",
		"timestamp('2024-01-02T03:04:05Z').getHours('+02:00')",
		"object.none == 1 || object.int + 'a' == '' || object.int.matches('a') || true",
	} {
		if err := sameAsUnbounded(t, source, small); err != nil {
			t.Errorf("%s: %v", source, err)
		}
	}
}

func TestLargeObjectsStayWithinTheLimits(t *testing.T) {
	items := make([]any, 15_000)
	for i, name := range names(len(items)) {
		items[i] = object{"name": name, "ready": true, "ports": []any{int64(80), int64(443)}, "note": strings.Repeat("n", 40)}
	}
	// Each of items and text alone makes an object of about 1.5 MiB.
	large := object{"items": items, "text": strings.Repeat("some: line of text\n", 82_000), "names": names(500)}
	for _, source := range []string{
		"object == oldObject",
		"object.items.filter(i, i.ready && 443 in i.ports).map(i, 'shop/' + i.name).size()",
		"dyn(object.items.map(i, i.name)).sort()[0]",
		"object.text.contains('absent') || object.text.matches('^[a-z]{1,63}$')",
		"object.text.split('\\n').size() + object.text.size() + (object.text + oldObject.text).size()",
		"object.names.all(n, n in oldObject.names && !object.text.startsWith(n))",
		"sets.contains(object.names, oldObject.names)",
	} {
		if err := sameAsUnbounded(t, source, large); err != nil {
			t.Errorf("%s: %v", source, err)
		}
	}
	references, err := CompileReferences("object.items")
	if err != nil {
		t.Fatal(err)
	}
	if got, err := references.Eval(large); len(got) != len(items) {
		t.Errorf("got %d references, %v", len(got), err)
	}
}

// shared is a small value whose parts hold each other so often that it has 2^50 leaves.
var shared = "[dyn(1)]" + strings.Repeat(".map(x, dyn([x, x]))", 50)

// costly has expressions that would take seconds or gigabytes on costlyObject.
var costly = []string{
	"object.text.replace('a', object.text)",
	"object.text.replace('', object.text) == '' || true",
	"object.list.join(object.text)",
	"object.list.map(x, object.text).join()",
	"'%s'.format([object.list.map(x, object.text)])",
	"object.list.map(x, object.text.split(''))",
	"object.text.indexOf(object.half + 'b')",
	"object.list.all(x, object.text != x)",
	"object.list.all(x, object.text.size() > 0)",
	"object.list.all(x, !(object.text in ['a', 'b']))",
	"object.list.all(x, object.map[?object.text].hasValue() || true)",
	"object.list.all(x, {object.text: 1}.size() == 1)",
	"object.list.all(x, int(object.text) > 0 || true)",
	"object.list.all(x, timestamp(0).getHours('Europe/Paris') > 0)",
	"object.text.matches('(a{1,30}){1,30}b')",
	"'a'.matches(object.pattern)",
	"'a'.matches(object.folded)",
	"sets.contains(object.list, object.list)",
	"object.list.hasExactly(object.list)",
	"object.list.distinct()",
	"object.list.all(x, x in object.list)",
	"object.list.all(x, object.list == oldObject.list)",
	"object.list.all(x, object.list.sort().size() > 0)",
	"object.list.all(x, object.map.exists(k, true))",
	"object.list.all(x, object.list.filter(y, false).size() == 0)",
	strings.Repeat("[1].all(y, ", 50) + "object.list.slice(0, 5000).all(x, true)" + strings.Repeat(")", 50),
	"object.list.map(x, [x" + strings.Repeat(", 1", 2_000) + "]).size()",
	"object.list.map(x, object.list).flatten()",
	"object.list.map(x, lists.range(900000))",
	"[object.text]" + strings.Repeat(".map(x, x + x)", 40),
	"[object.list]" + strings.Repeat(".map(x, x + x)", 40),
	"object.list.map(x, object.text)",
	shared,
	shared + ".all(x, x == x)",
	shared + ".all(x, x in [x])",
	shared + ".all(x, optional.of(x).hasValue(x))",
	shared + ".flatten(100)",
	shared + ".join()",
	shared + ".unwrapOpt()",
	shared + ".all(x, [?x] == [])",
	shared + ".all(x, {?x: x} == {})",
	"'%s'.format(" + shared + ")",
	"google.protobuf.ListValue{values: " + shared + "}",
}

func costlyObject() object {
	o := operandsOfLength(20_000)
	return object{
		"text": o["string"], "half": strings.Repeat("a", 100_000), "list": o["list"], "map": o["map"],
		"pattern": strings.Repeat("a{1000}", 1_000), "folded": "(?i)" + strings.Repeat(`[B-\x{1E942}]`, 200),
	}
}

func TestCostlyEvaluationsStopEarly(t *testing.T) {
	o := costlyObject()
	for _, source := range costly {
		p := mustCompile(t, source)
		p.limit = effort{steps: evalLimit.steps / 200, bytes: evalLimit.bytes / 32} // To keep the test quick.
		var err error
		if bytes := allocated(func() { _, err = p.eval(o, o) }); bytes > 16<<20 {
			t.Errorf("%.100s allocated %d bytes", source, bytes)
		}
		wantError(t, source, err, "cost limit exceeded: more than")
	}
}

func TestLimitsApplyBeforeTheCall(t *testing.T) {
	o := costlyObject()
	for source, want := range map[string]string{
		"object.text.replace('a', object.text) != ''": "more than 64 MiB of memory",
		"sets.contains(object.list, object.list)":     "more than 20000000 steps",
	} {
		condition, err := CompileCheck(source)
		if err != nil {
			t.Fatal(err)
		}
		if bytes := allocated(func() { _, err = condition.Eval(o, nil) }); bytes > 64<<10 {
			t.Errorf("%s allocated %d bytes", source, bytes)
		}
		wantError(t, source, err, want)
	}
}

func TestWorkDoesNotDependOnTheOrderOfAMap(t *testing.T) {
	o := operandsOfLength(100)
	p := mustCompile(t, "object.map.exists(k, k == 'name-50') && {1: 1, 2: 2, 'a': 3, 4: 4}.exists(k, k == 2)")
	seen := map[effort]bool{}
	for range 20 {
		vars := p.newEvaluation(o, nil)
		if got, _, err := p.plan.Eval(vars); got != types.True {
			t.Fatalf("got %v, %v", got, err)
		}
		seen[vars.meter.used] = true
	}
	if len(seen) != 1 {
		t.Errorf("the work varies: %v", seen)
	}
}
