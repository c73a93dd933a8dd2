package manifest

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

const byteOrderMark = "\uFEFF"

// decodeText returns a file as UTF-8 with LF line ends and no byte order marks.
func decodeText(data []byte) (string, *problem) {
	if bytes.HasPrefix(data, []byte("\xff\xfe\x00\x00")) || bytes.HasPrefix(data, []byte("\x00\x00\xfe\xff")) {
		return "", &problem{line: 1, message: "the file is UTF-32; save it as UTF-8"}
	}
	if order := utf16Order(data); order != nil {
		data = fromUTF16(data, order)
	}
	text := strings.NewReplacer("\r\r\n", "\n", "\r\n", "\n", "\r", "\n").Replace(string(data))
	// Files that were joined end to end bring a mark each.
	text = strings.ReplaceAll(strings.TrimLeft(text, byteOrderMark), "\n"+byteOrderMark, "\n")

	line := 1
	for i, r := range text {
		switch {
		case r == '\n':
			line++
		case r == utf8.RuneError && !strings.HasPrefix(text[i:], string(utf8.RuneError)):
			return "", &problem{line: line, message: "the text is not valid UTF-8 or UTF-16; save the file as UTF-8"}
		case r != '\t' && unicode.IsControl(r):
			return "", &problem{line: line, message: fmt.Sprintf("the line holds the control character %q; remove it", r)}
		}
	}
	return text, nil
}

// utf16Order recognises UTF-16 by its mark, or by the zero byte of a first ASCII character.
func utf16Order(data []byte) binary.ByteOrder {
	switch {
	case len(data) < 2:
		return nil
	case data[0] == 0xff && data[1] == 0xfe, data[0] != 0 && data[1] == 0:
		return binary.LittleEndian
	case data[0] == 0xfe && data[1] == 0xff, data[0] == 0 && data[1] != 0:
		return binary.BigEndian
	default:
		return nil
	}
}

// fromUTF16 ends its result with a byte that is invalid UTF-8 where the input
// is broken, so that the caller reports the line.
func fromUTF16(data []byte, order binary.ByteOrder) []byte {
	const invalid = 0xff
	var text []byte
	for len(data) >= 2 {
		r := rune(order.Uint16(data))
		data = data[2:]
		if utf16.IsSurrogate(r) {
			if len(data) < 2 {
				return append(text, invalid)
			}
			if r = utf16.DecodeRune(r, rune(order.Uint16(data))); r == utf8.RuneError {
				return append(text, invalid)
			}
			data = data[2:]
		}
		text = utf8.AppendRune(text, r)
	}
	if len(data) > 0 {
		return append(text, invalid)
	}
	return text
}
