// Command reconq inspects and steers a broker's queues, and runs any program as a worker.
package main

import (
	"context"
	"os"

	"github.com/reconq/reconq/client/internal/cli"
)

func main() {
	os.Exit(cli.Run(context.Background(), os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}
