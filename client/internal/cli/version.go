package cli

import (
	"cmp"
	"io"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"

	reconqv1 "github.com/reconq/reconq/proto/reconq/v1"
)

func clientVersion() string {
	var version string
	if info, ok := debug.ReadBuildInfo(); ok {
		version = info.Main.Version
	}
	return cmp.Or(version, "(devel)")
}

func (a *app) versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the versions of this command and of a broker",
		Args:  arguments(0, 0),
		RunE: func(cmd *cobra.Command, args []string) error {
			versions := struct {
				Client string `json:"client"`
				Broker string `json:"broker"`
			}{Client: clientVersion()}
			asked := a.connected(func(*cobra.Command, []string) error {
				resp, err := call(cmd.Context(), a, a.operator.GetVersion, &reconqv1.GetVersionRequest{})
				versions.Broker = resp.GetVersion()
				return err
			})(cmd, args)
			return cmp.Or(a.print(versions, func() error {
				var b strings.Builder
				field(&b, "Client", versions.Client)
				field(&b, "Broker", versions.Broker)
				_, err := io.WriteString(a.stdout, b.String())
				return err
			}), asked)
		},
	}
}
