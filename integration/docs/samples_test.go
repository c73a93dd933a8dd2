package docs

func block(language, text string) string { return "```" + language + "\n" + text + "\n```\n" }

// samples are pages that show each rule at work. Those without a mistake must pass.
var samples = []struct{ markdown, mistake string }{
	{block("python", "pass"), `no rule covers a block of the language "python"`},
	{block("", "make tset"), "no rule covers"},
	{"Text.\n\n    make tset\n", "sample.md:3: no rule covers"},

	{block("yaml", "a: [b"), "did not find expected"},
	{block("yaml", queueHead+" {retyr: {}}"), "spec.retyr: unknown field"},
	{block("yaml", "retry: {initialDelay: 1s}\n---\nspec: {retry: {initialDelay: 1s}}"), ""},
	{block("yaml", "retry: {initialDelay: 1s}\n---\nretry: {initialDelay: soon}"), "spec.retry.initialDelay"},
	{block("yaml", "for: {apiVersion: v1, kind: Pod, triggers: [{changed: [sepc]}]}"), "never gives a value"},
	{block("yaml", "{apiVersion: keda.sh/v1alpha1, kind: ScaledObject}"), "differs from"},
	{block("yaml", "colour: red"), "spec.colour: unknown field"},
	{block("yaml", "redis: {uri: x}"), "'uri' not allowed"},
	{block("yaml", "{apiVersion: v1, kind: ConfigMap, date: {}}"), `unknown field "date"`},
	{block("yaml", "{apiVersion: v1, kind: ConfigMop}"), `no kind "ConfigMop"`},

	{block("go", "c, err := client.New("), "expected"},
	{block("go", "\nc, err := client.Dial()"), "sample.md:3: undefined: client.Dial"},
	{block("go", "c, err := client.New(7420)"), "cannot use 7420"},
	{block("go", `import "github.com/reconq/reconq/sdk"`), "could not import"},

	{block("promql", "sum by (name (workqueue_depth)"), "parse error"},

	{block("sh", "echo 'open"), "without closing quote"},
	{block("sh", "true | bin/reconq --server a quues"), "reconq has no command quues"},
	{block("sh", "A=b reconqd rbac \\\n  --redis x &"), "reconqd rbac has no flag --redis"},
	{block("sh", "echo $(reconq keys q --stat=parked)"), "reconq keys has no flag --stat"},
	{block("sh", "reconq -o json work q -- sh --norc"), ""},
	{"- Step\n\n  ```sh\n  make tset\n  ```\n", "make has no target tset"},
	{block("sh", "make chaos SEDS=1"), "read SEDS"},
	{block("console", "$ reconq explian q k\nk is ready."), "no command explian"},
	{block("console", "reconq explain q k"), "prompt"},
	{"Run `reconqd chek`.", "reconqd has no command chek"},
	{"| a |\n|---|\n| `reconqd check --config FILE\\|DIR [--strict]` |", "no flag --strict"},

	{"[a](nowhere.md)", "no file docs/nowhere.md"},
	{"![a](nowhere.png)", "no file docs/nowhere.png"},
	{"[a](../..)", "no file .."},
	{"[a](../README.md#nowhere)", "README.md has no heading #nowhere"},
}
