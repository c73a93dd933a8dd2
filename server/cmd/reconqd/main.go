// Reconqd is the reconq broker.
package main

import (
	"os"

	"github.com/reconq/reconq/server/internal/daemon"
)

func main() { os.Exit(daemon.Main(os.Args[1:], os.Stdout, os.Stderr)) }
