package cli

import (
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
			keys, err := gatherKeys([]string{"first", "-", " last"}, iotest.OneByteReader(strings.NewReader(in)))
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
		_, err := gatherKeys([]string{"-"}, strings.NewReader(in))
		wantText(t, fmt.Sprint(err), "standard input, "+want+"; nothing was sent")
	}
}

func TestGatherKeysReportsAFailedRead(t *testing.T) {
	broken := errors.New("broken")
	for _, start := range []string{"", "a\nb\n"} {
		in := io.MultiReader(strings.NewReader(start), iotest.ErrReader(broken))
		if _, err := gatherKeys([]string{"-"}, in); !errors.Is(err, broken) {
			t.Errorf("after %q: got %v", start, err)
		}
	}
}

func TestSendKeysSaysHowFarItGot(t *testing.T) {
	a := &app{stdin: strings.NewReader(strings.Repeat("k\n", 25_000))}
	var sizes []int
	sent, err := a.sendKeys([]string{"-"}, func(batch []string) error {
		if sizes = append(sizes, len(batch)); len(sizes) == 3 {
			return errors.New("full")
		}
		return nil
	})
	wantText(t, fmt.Sprint(sizes, len(sent), err), "[10000 10000 5000] 20000 stopped after the first 20000 of 25000 keys: full")
}
