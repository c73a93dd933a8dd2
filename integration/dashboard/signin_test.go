package dashboard_test

import (
	"context"
	"errors"
	"regexp"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"google.golang.org/grpc/metadata"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reconq/reconq/integration/internal/rig"
	pb "github.com/reconq/reconq/proto/reconq/v1"
)

// viewer returns a token that may view one queue, and do nothing else.
func viewer(t *testing.T, r *rig.Rig, queue string) string {
	ctx, meta := rig.Context(t), metav1.ObjectMeta{Name: r.Namespace}
	accounts := r.Kube.CoreV1().ServiceAccounts(r.Namespace)
	_, accountErr := accounts.Create(ctx, &corev1.ServiceAccount{ObjectMeta: meta}, metav1.CreateOptions{})
	_, roleErr := r.Kube.RbacV1().ClusterRoles().Create(ctx, &rbacv1.ClusterRole{ObjectMeta: meta, Rules: []rbacv1.PolicyRule{{
		APIGroups: []string{"reconq.dev"}, Resources: []string{"reconcilequeues"}, ResourceNames: []string{queue}, Verbs: []string{"view"},
	}}}, metav1.CreateOptions{})
	_, bindingErr := r.Kube.RbacV1().ClusterRoleBindings().Create(ctx, &rbacv1.ClusterRoleBinding{
		ObjectMeta: meta, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: meta.Name},
		Subjects: []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: r.Namespace, Name: meta.Name}},
	}, metav1.CreateOptions{})
	issued, err := accounts.CreateToken(ctx, meta.Name, &authenticationv1.TokenRequest{
		Spec: authenticationv1.TokenRequestSpec{Audiences: []string{"reconq"}},
	}, metav1.CreateOptions{})
	rig.Must(t, errors.Join(accountErr, roleErr, bindingErr, err))
	return issued.Status.Token
}

func TestAViewerSignsInAndCannotPause(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	token := viewer(t, r, "ours")
	b := r.StartBroker(rig.Manifest("ours")+rig.Manifest("theirs"), "--auth", "kubernetes")
	operator := pb.NewOperatorServiceClient(b.Dial())
	var ours *pb.GetQueueResponse
	read := func(ctx context.Context) (err error) {
		ours, err = operator.GetQueue(metadata.AppendToOutgoingContext(ctx, "authorization", "Bearer "+token), &pb.GetQueueRequest{Queue: "ours"})
		return err
	}
	rig.Eventually(t, read)

	p := open(t, b, "")
	p.see("h1", "^Sign in$")
	p.do(chromedp.SendKeys(chromedp.CSS("#token"), "wrong"+kb.Enter))
	p.see(".signin", "The token is not valid")
	p.do(chromedp.SetValue(chromedp.CSS("#token"), " "+token+" "))
	p.click("button", "Sign in")
	p.see("a.row", "^ours$")
	p.until("[document.cookie, localStorage.length, location.href]", "^,0,"+regexp.QuoteMeta(p.base)+"$")

	p.click("a.row", "ours")
	p.see("h1", "^ours$")
	p.reload()
	p.click("button", "Pause")
	p.see("#notice", `Could not pause ours: .* lacks the right "administer" on queue "ours"`)
	_, err := b.WaitForLog(rig.Context(t), regexp.MustCompile(`caller=system:serviceaccount:\S+ address=127.0.0.1 action=PauseQueue queue=ours code=PermissionDenied`))
	rig.Must(t, errors.Join(err, read(rig.Context(t))))
	if state := ours.GetQueue().GetStatus().GetState(); state != pb.QueueState_QUEUE_STATE_ACTIVE {
		t.Errorf("the queue is %v", state)
	}

	p.until(`location.hash = '#/queues/theirs'`, "")
	p.see("#banner", `lacks the right "view" on queue "theirs"`)
	p.click("button", "Sign out")
	p.see("h1", "^Sign in$")
	p.until("sessionStorage.length", "^0$")
}
