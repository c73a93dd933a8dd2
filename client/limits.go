package client

import (
	"fmt"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

// The limits of the reconq.v1 API.
const (
	maxKeyBytes     = 1024
	maxNameBytes    = 253
	maxErrorBytes   = 2048
	maxVersionBytes = 64
	maxWriterBytes  = 128
	maxEvents       = 10_000
	maxVersions     = 64
	maxConcurrency  = 10_000
	maxPriority     = 100
	maxDuration     = 87_600 * time.Hour
)

// checkText checks a key or a name against the API's rules. Without this check, gRPC would fail to encode
// invalid UTF-8, and reject the whole message with an error that names no field.
func checkText(what, text string, maxBytes int) error {
	switch {
	case text == "":
		return fmt.Errorf("%s is empty", what)
	case len(text) > maxBytes:
		return fmt.Errorf("%s is %d bytes long, and the limit is %d", what, len(text), maxBytes)
	case !utf8.ValidString(text):
		return fmt.Errorf("%s %q is not valid UTF-8", what, text)
	case strings.ContainsFunc(text, unicode.IsControl):
		return fmt.Errorf("%s %q has a control character", what, text)
	}
	return nil
}

// errorText makes text valid UTF-8, and cuts it to the limit between characters.
func errorText(text string) string {
	text = strings.ToValidUTF8(text, string(utf8.RuneError))
	if len(text) <= maxErrorBytes {
		return text
	}
	end := maxErrorBytes
	for !utf8.RuneStart(text[end]) {
		end--
	}
	return text[:end]
}
