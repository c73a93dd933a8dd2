package cli

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	xunicode "golang.org/x/text/encoding/unicode"
)

// The API's limits.
const (
	maxKeyBytes    = 1024
	maxGroupBytes  = 253
	maxKeysPerCall = 10_000
	maxDuration    = 87_600 * time.Hour
)

// inputLimits bound a list of keys. The whole list is read into memory first, so that nothing is sent if a
// line is bad.
type inputLimits struct{ lines, bytes int }

// stdinLimits allow as many keys as a whole queue takes by default.
var stdinLimits = inputLimits{lines: 5_000_000, bytes: 256 << 20}

var errLongKey = errors.New("the key is longer than 1,024 bytes")

func checkKey(key string) error {
	switch {
	case key == "":
		return errors.New("the key is empty")
	case len(key) > maxKeyBytes:
		return errLongKey
	}
	return checkCharacters("key", key)
}

// checkGroup accepts the empty name, which is that of the keys that have no other group.
func checkGroup(name string) error {
	if len(name) > maxGroupBytes {
		return errors.New("the group's name is longer than 253 bytes")
	}
	return checkCharacters("group", name)
}

func checkCharacters(noun, text string) error {
	switch {
	case !utf8.ValidString(text):
		return fmt.Errorf("the %s %q is not UTF-8", noun, text)
	case strings.ContainsFunc(text, unicode.IsControl):
		return fmt.Errorf("the %s %q has a control character", noun, text)
	}
	return nil
}

// gatherKeys checks the keys of a command line, and puts those of stdin in place of "-".
func gatherKeys(args []string, stdin io.Reader, read func(io.Reader) ([]string, error)) ([]string, error) {
	var keys []string
	for i, arg := range args {
		if arg != "-" {
			if err := checkKey(arg); err != nil {
				return nil, fmt.Errorf("key %d: %w; nothing was sent", i+1, err)
			}
			keys = append(keys, arg)
			continue
		}
		if slices.Contains(args[i+1:], "-") {
			return nil, errors.New(`standard input can be read only once; give one "-"`)
		}
		lines, err := read(stdin)
		if err != nil {
			return nil, fmt.Errorf("standard input, %w; nothing was sent", err)
		}
		keys = append(keys, lines...)
	}
	return keys, nil
}

// readKeys reads one key a line, as any editor or shell may have written them.
func readKeys(r io.Reader) ([]string, error) {
	return readKeysBy(r, stdinLimits, func(line string) (string, error) { return line, nil })
}

// readKeysBy is like readKeys, but calls keyOf to extract the key from each line. It skips lines without a key.
func readKeysBy(r io.Reader, most inputLimits, keyOf func(line string) (string, error)) ([]string, error) {
	text, wasUTF16 := decodeText(r)
	lines := bufio.NewScanner(text)
	lines.Split(scanLines)
	var keys []string
	n, size := 1, 0
	for ; lines.Scan(); n++ {
		if size += len(lines.Bytes()); n > most.lines || size > most.bytes {
			return nil, fmt.Errorf("line %d: the limit is %d lines and %d MiB; check that the input ends, or send it in parts", n, most.lines, most.bytes>>20)
		}
		line := strings.TrimFunc(lines.Text(), isPadding)
		if line == "" {
			continue
		}
		key, err := keyOf(line)
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", n, err)
		}
		if key == "" {
			continue
		}
		err = checkKey(key)
		if strings.HasPrefix(key, `"`) && strings.HasSuffix(strings.TrimRight(key, ",;"), `"`) {
			err = fmt.Errorf("%s is in quotes; take them off (jq needs -r), or give a key that has them as an argument", key)
		}
		if wasUTF16 && strings.ContainsRune(key, utf8.RuneError) {
			err = errors.New("the text is not valid UTF-16")
		}
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", n, err)
		}
		keys = append(keys, key)
	}
	err := lines.Err()
	if errors.Is(err, bufio.ErrTooLong) {
		err = errLongKey
	}
	if err != nil {
		return nil, fmt.Errorf("line %d: %w", n, err)
	}
	return keys, nil
}

// isPadding includes the byte order mark, which joined files have on later lines too.
func isPadding(r rune) bool {
	return unicode.IsSpace(r) || r == '\ufeff' || r == '\u200b'
}

// decodeText knows UTF-16 by its byte order mark, or by one zero in its first
// two bytes, which no key has. Anything else passes unchanged.
func decodeText(r io.Reader) (text io.Reader, wasUTF16 bool) {
	var head [2]byte
	n, err := io.ReadFull(r, head[:])
	text = bytes.NewReader(head[:n])
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return text, false // A terminal would wait for more if it were read again.
	}
	text = io.MultiReader(text, r)
	var order xunicode.Endianness
	switch {
	case head == [2]byte{0xff, 0xfe}, head[0] != 0 && head[1] == 0:
		order = xunicode.LittleEndian
	case head == [2]byte{0xfe, 0xff}, head[0] == 0 && head[1] != 0:
		order = xunicode.BigEndian
	default:
		return text, false
	}
	return xunicode.UTF16(order, xunicode.IgnoreBOM).NewDecoder().Reader(text), true
}

// scanLines is bufio.ScanLines, with a lone CR ending a line too.
func scanLines(data []byte, atEOF bool) (advance int, line []byte, err error) {
	i := bytes.IndexAny(data, "\r\n")
	if i >= 0 && i+1 < len(data) && data[i] == '\r' && data[i+1] != '\n' {
		return i + 1, data[:i], nil
	}
	return bufio.ScanLines(data, atEOF)
}

// sendBatches passes keys to send, in batches that fit a call, and returns those that were sent.
func (a *app) sendBatches(keys []string, send func(batch []string) error) ([]string, error) {
	defer a.progress.clear()
	sent := 0
	for batch := range slices.Chunk(keys, maxKeysPerCall) {
		if len(keys) > maxKeysPerCall {
			a.progress.show(fmt.Sprintf("sent %d of %d keys", sent, len(keys)))
		}
		if err := send(batch); err != nil {
			if sent > 0 {
				err = fmt.Errorf("stopped after the first %d of %d keys: %w", sent, len(keys), err)
			}
			return keys[:sent], err
		}
		sent += len(batch)
	}
	return keys, nil
}
