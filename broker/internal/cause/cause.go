// Package cause says who changed an object, and which of its fields. It never gives a field's value.
package cause

import (
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/reconq/reconq/broker/internal/cache"
	"github.com/reconq/reconq/broker/internal/queue"
)

const (
	maxPaths, maxPathBytes = 3, 128
	// maxObjectBytes bounds the objects that are decoded for their paths.
	maxObjectBytes = 256 << 10
)

// Describe adds the writers and the paths to the cause of a change. Either state may be nil.
func Describe(c *queue.Cause, before, after *cache.Object) {
	if after == nil {
		return
	}
	if before != nil && before.UID != after.UID {
		before = nil
	}
	writer, overwritten := after.Writers(before, time.Now())
	c.Writer, c.Overwritten = queue.TextOrNone(writer, queue.MaxWriterBytes), queue.TextOrNone(overwritten, queue.MaxWriterBytes)
	if before == nil || before.OnlyVersionDiffers(after) {
		return
	}
	if old, now := before.AllFields(maxObjectBytes), after.AllFields(maxObjectBytes); old != nil && now != nil {
		d := differ{secret: now["apiVersion"] == "v1" && now["kind"] == "Secret"}
		d.compare("", old, now)
		c.Paths = strings.Join(d.paths, "\n")
	}
}

// differ finds the first paths at which two objects differ.
type differ struct {
	secret bool
	paths  []string
}

// compare adds the paths at which two values differ. It tests for equality only where it stops descending,
// so it visits each value once.
func (d *differ) compare(path string, before, after any) {
	// The API server changes these two along with other fields.
	if len(d.paths) == maxPaths || path == "metadata.resourceVersion" || path == "metadata.generation" {
		return
	}
	oldFields, wasMap := before.(map[string]any)
	fields, isMap := after.(map[string]any)
	oldItems, _ := before.([]any)
	items, _ := after.([]any)
	switch {
	case d.secret && (path == "data" || path == "stringData") || len(path) >= maxPathBytes:
		d.addIfChanged(path, before, after)
	case (wasMap || before == nil) && (isMap || after == nil) && len(oldFields)+len(fields) > 0:
		names := slices.AppendSeq(slices.Collect(maps.Keys(oldFields)), maps.Keys(fields))
		slices.Sort(names)
		for _, name := range slices.Compact(names) {
			d.compare(child(path, name), oldFields[name], fields[name])
		}
	case len(items) > 0 && len(items) == len(oldItems):
		for i := range items {
			d.compare(path+"["+strconv.Itoa(i)+"]", oldItems[i], items[i])
		}
	default:
		d.addIfChanged(path, before, after)
	}
}

func (d *differ) addIfChanged(path string, before, after any) {
	if !reflect.DeepEqual(before, after) {
		d.paths = append(d.paths, queue.Cut(path, maxPathBytes))
	}
}

var plainName = regexp.MustCompile(`^[A-Za-z_][\w-]*$`)

func child(path, name string) string {
	if !plainName.MatchString(name) {
		return path + "[" + strconv.Quote(name) + "]"
	}
	return strings.TrimPrefix(path+"."+name, ".")
}
