package cli

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/iotest"
	"unicode/utf16"
)

func inUTF16(order binary.AppendByteOrder, s string) string {
	var b []byte
	for _, unit := range utf16.Encode([]rune(s)) {
		b = order.AppendUint16(b, unit)
	}
	return string(b)
}

func TestGatherKeysReadsAnyEditorsFile(t *testing.T) {
	const windows = "ns/a\r\né 😀\r\n"
	for name, in := range map[string]string{
		"plain":           "ns/a\né 😀\n",
		"no last newline": "ns/a\né 😀",
		"CRLF":            windows,
		"CR":              "ns/a\ré 😀\r",
		"joined BOMs":     "\ufeffns/a\n\ufeffé 😀\n",
		"padded":          "\n \t\n  ns/a\u00a0\t\n\n\u200bé 😀 \r\n\r\n",
		"UTF-16LE":        inUTF16(binary.LittleEndian, "\ufeff"+windows),
		"UTF-16BE":        inUTF16(binary.BigEndian, "\ufeff"+windows),
		"bare UTF-16LE":   inUTF16(binary.LittleEndian, windows),
		"bare UTF-16BE":   inUTF16(binary.BigEndian, windows),
	} {
		t.Run(name, func(t *testing.T) {
			keys, err := gatherKeys([]string{"first", "-", " last"}, iotest.OneByteReader(strings.NewReader(in)), readKeys)
			if err != nil {
				t.Fatal(err)
			}
			wantText(t, strings.Join(keys, "|"), "first|ns/a|é 😀| last")
		})
	}
}

func TestGatherKeysNamesTheBadLine(t *testing.T) {
	longest := strings.Repeat("k", maxKeyBytes)
	for in, want := range map[string]string{
		"a\r\n\r\nb\tc\r\n":                `line 3: the key "b\tc" has a control character`,
		"a\n\"ns/b\",\n":                   `line 2: "ns/b", is in quotes; take them off (jq needs -r), or give a key that has them as an argument`,
		"a\ncaf\xe9\n":                     `line 2: the key "caf\xe9" is not UTF-8`,
		longest + "\n" + longest + "k":     "line 2: the key is longer than 1,024 bytes",
		"a\n" + strings.Repeat("k", 1<<20): "line 2: the key is longer than 1,024 bytes",
		"\xff\xfea\x00\n\x00b":             "line 2: the text is not valid UTF-16",
	} {
		_, err := gatherKeys([]string{"-"}, strings.NewReader(in), readKeys)
		wantText(t, fmt.Sprint(err), "standard input, "+want+"; nothing was sent")
	}
}

func TestGatherKeysReportsAFailedRead(t *testing.T) {
	broken := errors.New("broken")
	for _, start := range []string{"", "a\nb\n"} {
		in := io.MultiReader(strings.NewReader(start), iotest.ErrReader(broken))
		if _, err := gatherKeys([]string{"-"}, in, readKeys); !errors.Is(err, broken) {
			t.Errorf("after %q: got %v", start, err)
		}
	}
}

// endless repeats a line for ever.
type endless string

func (e endless) Read(p []byte) (int, error) { return copy(p, e), nil }

func TestEndlessInputIsRefusedAtTheLimit(t *testing.T) {
	most, asIs := inputLimits{lines: 2000, bytes: 1 << 20}, func(line string) (string, error) { return line, nil }
	for line, last := range map[string]int{"k": 2001, "": 2001, " ": 2001, strings.Repeat("k", 1024): 1025} {
		// A scanner's buffer may have room for only a part of a line.
		_, err := readKeysBy(bufio.NewReader(endless(line+"\n")), most, asIs)
		wantText(t, fmt.Sprint(err), fmt.Sprintf("line %d: the limit is 2000 lines and 1 MiB; check that the input ends, or send it in parts", last))
	}
	keys, err := readKeysBy(strings.NewReader(strings.Repeat("k\n", 2000)), most, asIs)
	wantText(t, fmt.Sprint(len(keys), err), "2000 <nil>")
}

func TestSendBatchesSaysHowFarItGot(t *testing.T) {
	a := &app{}
	var sizes []int
	sent, err := a.sendBatches(make([]string, 25_000), func(batch []string) error {
		if sizes = append(sizes, len(batch)); len(sizes) == 3 {
			return errors.New("full")
		}
		return nil
	})
	wantText(t, fmt.Sprint(sizes, len(sent), err), "[10000 10000 5000] 20000 stopped after the first 20000 of 25000 keys: full")
}
