package chart

import (
	"cmp"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/reconq/reconq/integration/internal/rig"
	"github.com/reconq/reconq/integration/internal/testenv"
)

// node does a kubelet's part with plain processes: volumes become temporary
// folders, and the Pod's paths and addresses are replaced to match.
type node struct {
	t       *testing.T
	cluster *testenv.Cluster
	kube    kubernetes.Interface
	// programs maps a container's command to a program on this machine.
	programs map[string]string
}

// pod is an admitted Pod whose volumes are filled.
type pod struct {
	*corev1.Pod
	node  node
	local *strings.Replacer
}

// admit creates a Pod, which is when Pod Security is enforced. replacements are
// pairs of old and new text, for its arguments, variables and ConfigMaps.
func (n node) admit(namespace string, template corev1.PodTemplateSpec, replacements ...string) pod {
	t := n.t
	t.Helper()
	template.GenerateName = "pod-"
	created, err := n.kube.CoreV1().Pods(namespace).Create(rig.Context(t),
		&corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}, metav1.CreateOptions{})
	rig.Must(t, err)

	dirs := map[string]string{}
	for _, mount := range created.Spec.Containers[0].VolumeMounts {
		dirs[mount.Name] = t.TempDir()
		replacements = append(replacements, mount.MountPath, dirs[mount.Name])
	}
	p := pod{Pod: created, node: n, local: strings.NewReplacer(replacements...)}
	for _, volume := range created.Spec.Volumes {
		switch dir := dirs[volume.Name]; {
		case volume.Secret != nil:
			p.mountSecret(dir, volume.Secret)
		case volume.ConfigMap != nil:
			p.mountConfigMap(dir, volume.ConfigMap.Name)
		case volume.Projected != nil:
			for _, source := range volume.Projected.Sources {
				if token := source.ServiceAccountToken; token != nil {
					p.write(dir, token.Path, p.token(token.Audience))
				} else {
					p.mountConfigMap(dir, source.ConfigMap.Name)
				}
			}
		}
	}
	return p
}

func (p pod) write(dir, name, content string) {
	rig.Must(p.node.t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
}

func (p pod) mountSecret(dir string, source *corev1.SecretVolumeSource) {
	data := p.node.secret(p.Namespace, source.SecretName)
	for _, item := range source.Items {
		p.write(dir, item.Path, string(data[item.Key]))
	}
	if len(source.Items) == 0 {
		for key, content := range data {
			p.write(dir, key, string(content))
		}
	}
}

func (p pod) mountConfigMap(dir, name string) {
	found, err := p.node.kube.CoreV1().ConfigMaps(p.Namespace).Get(rig.Context(p.node.t), name, metav1.GetOptions{})
	rig.Must(p.node.t, err)
	for key, content := range found.Data {
		p.write(dir, key, p.local.Replace(content))
	}
}

func (n node) secret(namespace, name string) map[string][]byte {
	n.t.Helper()
	found, err := n.kube.CoreV1().Secrets(namespace).Get(rig.Context(n.t), name, metav1.GetOptions{})
	rig.Must(n.t, err)
	return found.Data
}

// token returns one that is bound to the Pod. Without an audience it is for the API server.
func (p pod) token(audiences ...string) string {
	issued, err := p.node.kube.CoreV1().ServiceAccounts(p.Namespace).CreateToken(rig.Context(p.node.t), p.Spec.ServiceAccountName,
		&authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{
			Audiences:      audiences,
			BoundObjectRef: &authenticationv1.BoundObjectReference{APIVersion: "v1", Kind: "Pod", Name: p.Name},
		}}, metav1.CreateOptions{})
	rig.Must(p.node.t, err)
	return issued.Status.Token
}

// env returns the container's variables, and a kubeconfig in place of the mounted ServiceAccount.
func (p pod) env() (env []string) {
	for _, v := range p.Spec.Containers[0].Env {
		env = append(env, v.Name+"="+p.local.Replace(v.Value))
	}
	if automount := p.Spec.AutomountServiceAccountToken; automount == nil || *automount {
		config := rest.CopyConfig(p.node.cluster.Config)
		config.BearerToken = p.token()
		path, err := p.node.cluster.WriteKubeconfig(config)
		rig.Must(p.node.t, err)
		env = append(env, "KUBECONFIG="+path)
	}
	return env
}

var crash = regexp.MustCompile(`WARNING: DATA RACE|^panic: `)

// start runs the container's command until the test ends.
func (p pod) start(env ...string) *testenv.Process {
	t := p.node.t
	t.Helper()
	container := p.Spec.Containers[0]
	command := testenv.Command{Path: cmp.Or(p.node.programs[container.Command[0]], container.Command[0]), Env: append(p.env(), env...)}
	for _, arg := range append(container.Command[1:], container.Args...) {
		command.Args = append(command.Args, p.local.Replace(arg))
	}
	process, err := testenv.StartProcess(command)
	rig.Must(t, err)
	t.Cleanup(func() {
		process.Kill()
		if len(process.Log.Find(crash)) > 0 {
			t.Errorf("%s had a data race or a panic", container.Name)
		}
		if t.Failed() {
			t.Logf("the log of %s ends:\n%s", container.Name, process.Log.Tail(60))
		}
	})
	return process
}
