package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/restmapper"
	"k8s.io/client-go/tools/clientcmd"

	"rise.dev/rise/platform/credential"
)

type question struct {
	connection clientcmd.ClientConfig
	attributes authorizationv1.ResourceAttributes
	user       string
}

func explainCommand() *cobra.Command {
	q := new(question)
	cmd := &cobra.Command{
		Use: "explain VERB RESOURCE [NAME]", Short: "Say which binding allows or denies a request", Args: cobra.RangeArgs(2, 3), RunE: q.run,
		Example: "  rise access explain delete widgets/big -n acme--web --as alice",
	}
	q.connection = connection(cmd.Flags())
	cmd.Flags().StringVar(&q.attributes.Subresource, "subresource", "", "`name` of a subresource, such as status")
	cmd.Flags().StringVar(&q.user, "as", "", "`user` or subject to ask about (default: you)")
	return cmd
}

func (q *question) run(cmd *cobra.Command, args []string) error {
	resource, name, named := strings.Cut(args[1], "/")
	if len(args) == 3 {
		if name = args[2]; named {
			return errors.New("the object is named twice; a subresource goes in --subresource")
		}
	}
	q.attributes.Verb, q.attributes.Name = args[0], name
	server, err := q.connection.ClientConfig()
	if err != nil {
		return err
	}
	client, err := kubernetes.NewForConfig(server)
	if err != nil {
		return err
	}
	if err := q.resolve(client, resource); err != nil {
		return err
	}
	status, err := q.ask(cmd.Context(), client)
	if err != nil {
		return err
	}
	verdict := "no"
	if status.Allowed {
		verdict = "yes"
	}
	fmt.Fprintf(cmd.OutOrStdout(), "%s: %s\n", verdict, cmp.Or(status.Reason, "no binding allows it"))
	return nil
}

// resolve reads a resource as kubectl does, short names included.
func (q *question) resolve(client *kubernetes.Clientset, text string) error {
	discovery := memory.NewMemCacheClient(client.Discovery())
	mapper := restmapper.NewShortcutExpander(restmapper.NewDeferredDiscoveryRESTMapper(discovery), discovery, nil)
	kind, err := mapper.KindFor(schema.ParseGroupResource(strings.ToLower(text)).WithVersion(""))
	if meta.IsNoMatchError(err) {
		return fmt.Errorf("the server has no resource %q", text)
	} else if err != nil {
		return err
	}
	mapping, err := mapper.RESTMapping(kind.GroupKind(), kind.Version)
	if err != nil {
		return err
	}
	q.attributes.Group, q.attributes.Resource = mapping.Resource.Group, mapping.Resource.Resource
	if mapping.Scope.Name() == meta.RESTScopeNameNamespace {
		q.attributes.Namespace, _, err = q.connection.Namespace()
	}
	return err
}

// ask reviews another's access without impersonating them, so the reason names the bindings that the asker may read.
func (q *question) ask(ctx context.Context, client *kubernetes.Clientset) (authorizationv1.SubjectAccessReviewStatus, error) {
	reviews, options := client.AuthorizationV1(), metav1.CreateOptions{}
	spec := authorizationv1.SubjectAccessReviewSpec{User: username(q.user), ResourceAttributes: &q.attributes}
	switch namespace := q.attributes.Namespace; {
	case q.user == "":
		own := authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &q.attributes}
		review, err := reviews.SelfSubjectAccessReviews().Create(ctx, &authorizationv1.SelfSubjectAccessReview{Spec: own}, options)
		return review.Status, err
	case namespace != "":
		// An Organization's admins may ask this, unlike the review at the root.
		review, err := reviews.LocalSubjectAccessReviews(namespace).Create(ctx, &authorizationv1.LocalSubjectAccessReview{Spec: spec}, options)
		return review.Status, err
	default:
		review, err := reviews.SubjectAccessReviews().Create(ctx, &authorizationv1.SubjectAccessReview{Spec: spec}, options)
		return review.Status, err
	}
}

// username takes a subject as bindings spell it, or a Kubernetes user name.
func username(who string) string {
	if identity, err := credential.ParseIdentity(who); err == nil && identity.Namespace != "" {
		return "system:serviceaccount:" + identity.Namespace + ":" + identity.Name
	}
	return strings.TrimPrefix(who, "user:")
}
