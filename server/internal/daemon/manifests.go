package daemon

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"

	"github.com/reconq/reconq/broker"
)

func (o *options) checkCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "check --config FILE|DIR",
		Short: "List every mistake in the manifests, warn of paths that can never give a value, and exit",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			cluster, err := o.clusterIfNamed()
			if err != nil {
				return err
			}
			queues, warnings, err := broker.CheckWithWarnings(cmd.Context(), o.config, cluster)
			if err != nil {
				return err
			}
			if len(queues) == 0 {
				return fmt.Errorf("there is no queue in %q; a directory's manifests must be named *.yaml, *.yml or *.json", o.config)
			}
			for _, warning := range warnings {
				cmd.PrintErrln("warning:", warning)
			}
			summary := "No mistakes in: " + strings.Join(queues, ", ")
			if len(warnings) > 0 {
				summary += fmt.Sprintf("\nWarnings: %d", len(warnings))
			}
			_, err = fmt.Fprintln(cmd.OutOrStdout(), summary)
			return err
		},
	}
	cmd.Flags().StringVar(&o.kubeconfig, "kubeconfig", "", "check paths against the schemas of the cluster in this `file` (default: only those of Kubernetes' own kinds)")
	cmd.Flags().StringVar(&o.kubeContext, "context", "", "ask the cluster of the kubeconfig's context with this `name`")
	return cmd
}

// clusterIfNamed returns nil unless a flag names a cluster.
func (o *options) clusterIfNamed() (*rest.Config, error) {
	if o.kubeconfig == "" && o.kubeContext == "" {
		return nil, nil
	}
	return o.cluster()
}

func (o *options) rbacCommand() *cobra.Command {
	var config broker.RBACConfig
	cmd := &cobra.Command{
		Use:   "rbac [--config FILE|DIR] [--cluster-queues]",
		Short: "Print the least RBAC that the manifests need",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			config.Manifests, config.ClusterQueues = o.config, o.clusterQueues
			if config.Cluster, err = o.clusterIfNamed(); err != nil {
				return err
			}
			roles, err := broker.RBAC(cmd.Context(), config)
			if err == nil {
				_, err = cmd.OutOrStdout().Write(roles)
			}
			return err
		},
	}
	cmd.Flags().StringVar(&config.Name, "role-name", "reconqd", "`name` of the roles and bindings")
	cmd.Flags().StringVar(&config.ServiceAccount, "service-account", "", "also print bindings to this `namespace/name`")
	cmd.Flags().StringVar(&o.kubeconfig, "kubeconfig", "", "ask the cluster in this `file` for each kind's resource (default: guess it)")
	cmd.Flags().StringVar(&o.kubeContext, "context", "", "ask the cluster of the kubeconfig's context with this `name`")
	return cmd
}
