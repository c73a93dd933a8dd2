package manifest

import (
	"errors"
	"fmt"
	"math"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

var (
	// A decimal number. Helm prints large whole ones with an exponent.
	decimal = regexp.MustCompile(`^[-+]?\d[\d_]*(\.\d*)?([eE][-+]?\d+)?$`)
	// A size has no long exponent, over which a quantity would take minutes.
	size        = regexp.MustCompile(`^\d{1,12}(\.\d{1,9})?([KMGT]i|[kMGT]|[eE]\+?\d{1,2})?$`)
	leadingZero = regexp.MustCompile(`^[-+]?0[\d_]`)
)

func decodeScalar(n *yaml.Node, v reflect.Value) error {
	switch target := v.Addr().Interface().(type) {
	case *metav1.Duration:
		return decodeDuration(n, &target.Duration)
	case *resource.Quantity:
		return decodeSize(n, target)
	case *int32:
		return decodeInt(n, target)
	case *bool:
		if !isScalar(n) || isString(n) || n.Decode(target) != nil {
			return fmt.Errorf("must be true or false, without quotes, not %s", describe(n))
		}
		return nil
	default:
		if !isScalar(n) {
			return fmt.Errorf("must be text, not %s", describe(n))
		}
		// Text is taken as it is written, so that no, 1.10 and 010 stay what they are.
		v.SetString(n.Value)
		return nil
	}
}

func decodeDuration(n *yaml.Node, target *time.Duration) error {
	if !isScalar(n) {
		return fmt.Errorf("must be a duration such as 30s, not %s", describe(n))
	}
	d, err := time.ParseDuration(n.Value)
	switch {
	case err == nil:
		*target = d
		return nil
	case decimal.MatchString(n.Value):
		return fmt.Errorf("the duration %s has no unit; add ms, s, m or h, as in %s", quote(n.Value), quote(n.Value+"s"))
	default:
		return fmt.Errorf("%s is not a duration; write one such as 500ms, 30s, 1h30m or 168h (there are no days), at most %s",
			quote(n.Value), formatDuration(maxDuration))
	}
}

func decodeSize(n *yaml.Node, target *resource.Quantity) error {
	if !isScalar(n) || !size.MatchString(n.Value) {
		return fmt.Errorf("must be a size such as 4Mi or 512Ki, not %s", describe(n))
	}
	exact, err := resource.ParseQuantity(n.Value)
	// A fraction of a byte would be printed with the suffix m, which is not a size.
	exact.RoundUp(0)
	*target = exact
	return err
}

func decodeInt(n *yaml.Node, target *int32) error {
	switch {
	case !isScalar(n) || !decimal.MatchString(n.Value):
		return fmt.Errorf("must be a whole number, not %s", describe(n))
	case isString(n):
		return fmt.Errorf("must be a number, not the text %s; remove the quotes", quote(n.Value))
	case leadingZero.MatchString(n.Value):
		return fmt.Errorf("%s may be read as octal; remove the leading zero", quote(n.Value))
	}
	f, err := strconv.ParseFloat(strings.ReplaceAll(n.Value, "_", ""), 64)
	switch {
	case errors.Is(err, strconv.ErrRange) || math.Abs(f) > math.MaxInt32:
		return fmt.Errorf("%s is out of range; no number may pass %d", quote(n.Value), math.MaxInt32)
	case err != nil || f != math.Trunc(f):
		return fmt.Errorf("must be a whole number, not %s", describe(n))
	}
	*target = int32(f)
	return nil
}

func isNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.ShortTag() == "!!null" }

func isScalar(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && !isNull(n) }

// isString reports whether a scalar is marked as text, by quotes or otherwise.
func isString(n *yaml.Node) bool { return n.Style != 0 && n.ShortTag() == "!!str" }

func describe(n *yaml.Node) string {
	switch {
	case n.Kind == yaml.MappingNode:
		return "a map"
	case n.Kind == yaml.SequenceNode:
		return "a list"
	case isNull(n):
		return "an empty value"
	default:
		return quote(n.Value)
	}
}

// formatDuration writes 1h for 1h0m0s.
func formatDuration(d time.Duration) string {
	text := d.String()
	if strings.HasSuffix(text, "m0s") {
		text = strings.TrimSuffix(text, "0s")
	}
	if strings.HasSuffix(text, "h0m") {
		text = strings.TrimSuffix(text, "0m")
	}
	return text
}
