// Package rules tests which keys a manifest's triggers and mappings give, with a
// real broker, API server and Redis.
package rules

import (
	"testing"

	"github.com/reconq/reconq/integration/internal/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }
